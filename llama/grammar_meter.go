package llama

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// The engine keeps a stack for each way to read the text so far, and cannot be interrupted. With an ambiguous
// grammar their number doubles on each character, and no check of the rules alone can tell when.
// So a meter follows the same stacks, and the engine is shown only the tokens that it can afford.
const (
	// maxReadings bounds the stacks at one character, and maxLookahead those that one more could lead to.
	maxReadings  = 4096
	maxLookahead = 1 << 17
	// maxMeterWork bounds the meter's own steps for one sampled token, and what it remembers.
	maxMeterWork = 1 << 22
)

// reading is a stack, and the number of ways to it within a token. The engine merges those only between tokens.
type reading struct {
	stack *frame
	ways  int
}

// readings is a state of the meter.
type readings struct {
	list []reading
	next map[rune]*readings
	// namedTokens holds the tokens that stacks wait for, or wait for any but.
	namedTokens map[Token]bool
	nextByToken map[tokenStep]*readings
	// merged is the state with one way to each of these stacks, once that is known.
	merged *readings
}

type tokenStep struct {
	byChars *readings
	token   Token
}

// The two states without stacks: the grammar does not allow the text, or it would cost the engine too much.
var nowhere, unaffordable = new(readings), new(readings)

// partialChar is the first n bytes of a character.
type partialChar struct {
	bytes [utf8.UTFMax]byte
	n     int
}

type meter struct {
	*grammarRules
	now *readings
	// partial is what the last token left unfinished.
	partial partialChar
	// work counts steps since the tables below were emptied, and may rise to workLimit.
	work, workLimit int
	lastID          uint32
	frames          map[frameKey]*frame
	successors      map[*frame][]*frame
	states          map[string]*readings
}

func newMeter(rules *grammarRules) *meter {
	m := &meter{grammarRules: rules, workLimit: maxMeterWork}
	m.forget()
	// The start is what follows a first element that has already matched.
	ways := map[*frame]int{}
	m.advance(ways, reading{m.push([]element{{}, {ruleElement, rules.root}}, nil), 1})
	m.now = m.state(ways)
	return m
}

func (m *meter) forget() {
	m.frames, m.successors, m.states = map[frameKey]*frame{}, map[*frame][]*frame{}, map[string]*readings{}
	m.work = 0
}

// read returns the state after a token that does not end the generation, and the bytes that it leaves unfinished.
func (m *meter) read(token Token, piece string) (after *readings, partial partialChar) {
	if piece == "" || strings.Contains(piece, "\x00") {
		return nowhere, partialChar{}
	}
	after, partial = m.now, m.partial
	for i := range len(piece) {
		partial.bytes[partial.n] = piece[i]
		if partial.n++; !utf8.FullRune(partial.bytes[:partial.n]) {
			continue
		}
		char, size := utf8.DecodeRune(partial.bytes[:partial.n])
		if partial.n = 0; char == utf8.RuneError && size == 1 {
			return nowhere, partialChar{}
		}
		if len(after.list) > 0 {
			after = m.step(after, char)
		}
	}
	if len(m.now.namedTokens) > 0 && after != unaffordable {
		after = m.stepByToken(after, token)
	}
	return after, partial
}

// accept moves on to a state from read.
func (m *meter) accept(after *readings, partial partialChar) {
	if m.work > maxMeterWork/4 {
		m.forget()
		after.merged = nil
	}
	m.workLimit = m.work + maxMeterWork
	if after.merged == nil {
		ways := map[*frame]int{}
		for _, r := range after.list {
			ways[r.stack] = 1
		}
		after.merged = m.state(ways)
	}
	m.now, m.partial = after.merged, partial
}

func (m *meter) step(from *readings, char rune) *readings {
	if to := from.next[char]; to != nil {
		return to
	}
	if m.work > m.workLimit {
		return unaffordable
	}
	ways, compared := map[*frame]int{}, 0
	for _, r := range from.list {
		if compared += m.size(r.stack.top()); m.matches(r.stack.top(), char) {
			m.advance(ways, r)
		}
	}
	m.work += 1 + compared/64
	to := m.state(ways)
	if m.work <= m.workLimit {
		from.next[char] = to
	}
	return to
}

// stepByToken adds the stacks that match the token as a whole to those that matched its characters.
func (m *meter) stepByToken(byChars *readings, token Token) *readings {
	// Tokens that no stack names all move alike.
	key := tokenStep{byChars, NoToken}
	if m.now.namedTokens[token] {
		key.token = token
	}
	if to := m.now.nextByToken[key]; to != nil {
		return to
	}
	if m.work += 1 + len(m.now.list)/64 + len(byChars.list); m.work > m.workLimit {
		return unaffordable
	}
	ways := map[*frame]int{}
	for _, r := range m.now.list {
		if e := r.stack.top(); e.kind == tokenElement && e.value == token || e.kind == otherTokenElement && e.value != token {
			m.advance(ways, r)
		}
	}
	for _, r := range byChars.list {
		ways[r.stack] += r.ways
	}
	to := m.state(ways)
	if m.work <= m.workLimit {
		m.now.nextByToken[key] = to
	}
	return to
}

func (m *meter) matches(e element, char rune) bool {
	if e.kind != classElement {
		return e.kind == charElement && e.value == char
	}
	class := m.classes[e.value]
	return class.negated != slices.ContainsFunc(class.spans, func(span [2]rune) bool { return span[0] <= char && char <= span[1] })
}

func (m *meter) advance(ways map[*frame]int, r reading) {
	for _, stack := range m.after(r.stack) {
		ways[stack] += r.ways
		m.work++
	}
}

// state returns the one state with these stacks, or unaffordable.
func (m *meter) state(ways map[*frame]int) *readings {
	if len(ways) == 0 {
		return nowhere
	}
	stacks := slices.SortedFunc(maps.Keys(ways), func(a, b *frame) int { return cmp.Compare(a.number(), b.number()) })
	key := make([]byte, 0, 4*len(stacks))
	for _, stack := range stacks {
		key = binary.AppendUvarint(binary.AppendUvarint(key, uint64(stack.number())), uint64(ways[stack]))
	}
	if known := m.states[string(key)]; known != nil {
		return known
	}
	state := &readings{next: map[rune]*readings{}, namedTokens: map[Token]bool{}, nextByToken: map[tokenStep]*readings{}}
	m.work += 8
	total, lookahead := 0, 0
	for _, stack := range stacks {
		// The engine looks past the top of each stack, whether or not the next character matches it.
		total, lookahead = total+ways[stack], lookahead+ways[stack]*len(m.after(stack))
		if total > maxReadings || lookahead > maxLookahead || m.work > m.workLimit {
			return unaffordable
		}
		state.list = append(state.list, reading{stack, ways[stack]})
		if e := stack.top(); e.kind == tokenElement || e.kind == otherTokenElement {
			state.namedTokens[e.value] = true
		}
	}
	m.states[string(key)] = state
	return state
}
