package output

import (
	"slices"
	"strings"

	"simmer/server/internal/grammar"
	"simmer/server/internal/syntax"
)

// nameStarts are the characters by which an opener goes on to a name or an id.
const nameStarts = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

// A trigger is text that only a call begins with. Up to its last character a model may be talking about calls, and is free.
// A space in it stands for any white space or none, and a hole for a name.
type trigger struct {
	text   []rune
	counts func(at place) bool
}

func (f *Format) triggers() (triggers []trigger) {
	c := f.reply.Calls
	add := func(pattern string, counts func(place) bool) {
		triggers = append(triggers, trigger{[]rune(strings.Join(syntax.Words(strings.ReplaceAll(pattern, syntax.ID, syntax.Name)), "")), counts})
	}
	for _, o := range f.openers {
		if o.Place == syntax.AnswerStart {
			continue
		}
		if o.mayBeWord(afterSpace) {
			// There it takes the start of the arguments to prove a call.
			arguments := "{"
			if c.Tagged != nil {
				arguments = c.Tagged.KeyOpen
			}
			add(o.Text+c.Head+arguments, func(at place) bool { return o.counts(at) && o.mayBeWord(at) })
		}
		starts := []string{o.Text + syntax.Name}
		if c.Head == "" {
			starts = nil
			for _, key := range append([]string{c.Object.NameKey, "type"}, c.Object.Keys[0]) {
				value := `"` + syntax.Name
				if key == c.Object.ArgumentsKey {
					value = "{"
				}
				starts = append(starts, o.Text+"{"+quote(key)+": "+value)
			}
		} else if words := syntax.Words(o.Text); len(words) > 2 && strings.HasSuffix(words[0], ">") {
			// A model that has begun a call, but in another family's way, is led back to its own.
			starts = append(starts, words[0]+`{"name": "`+syntax.Name)
		}
		if o.beforeID {
			// Without its prefix an id is any word, so it takes the mark after it to prove a call.
			starts = append(starts, f.beforeID(o.Text)+c.Head, f.beforeID(o.Text)+syntax.Name+f.afterID())
		}
		for _, start := range slices.Compact(starts) {
			add(start, func(at place) bool { return o.counts(at) && !o.mayBeWord(at) })
		}
	}
	return triggers
}

// proseState has in begun a pair of runes for each trigger that the text has begun: its number, and how much of it is there.
type proseState struct {
	quoting
	begun string
}

// proseMachine reads any text that completes no trigger outside of code.
func (f *Format) proseMachine() *grammar.Machine {
	triggers := f.triggers()
	alphabet := quotingAlphabet + whiteSpace + nameStarts + "-"
	for _, t := range triggers {
		alphabet += string(t.text)
	}
	return grammar.Explore(proseState{}, alphabet, func(s proseState, c rune) (proseState, bool) {
		pairs := []rune(s.begun)
		start, unquoted := s.placeOf(c)
		for i, t := range triggers {
			if t.text[0] == c && unquoted && t.counts(start) {
				pairs = append(pairs, rune(i), 0)
			}
		}
		var begun []rune
		for pair := range slices.Chunk(pairs, 2) {
			text := triggers[pair[0]].text
			if at, fits := advanceTrigger(text, int(pair[1]), c); fits && at == len(text) {
				return s, false
			} else if fits {
				begun = append(begun, pair[0], rune(at))
			}
		}
		return proseState{s.next(c), string(begun)}, true
	})
}

func advanceTrigger(text []rune, at int, c rune) (int, bool) {
	if at > 0 && string(text[at-1]) == syntax.Name && strings.ContainsRune(nameStarts+"-.", c) {
		return at, true
	}
	if string(text[at]) == syntax.Gap {
		if strings.ContainsRune(whiteSpace, c) {
			return at, true
		}
		at++
	}
	if string(text[at]) == syntax.Name {
		return at + 1, strings.ContainsRune(nameStarts, c)
	}
	return at + 1, text[at] == c
}
