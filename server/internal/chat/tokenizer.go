package chat

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"simmer/llama"
)

// guard is put inside a control token's spelling where that is someone's text, and taken out
// after the control tokens have been found. Digits come through every Jinja filter unchanged.
var guard = randomDigits()

// placeholder is in no text, and no template trims it.
var placeholder = guard + "0" + guard

func randomDigits() string {
	var random [16]byte
	_, _ = rand.Read(random[:])
	return fmt.Sprintf("%020d%020d", binary.LittleEndian.Uint64(random[:]), binary.LittleEndian.Uint64(random[8:]))
}

func unguard(text string) string { return strings.ReplaceAll(text, guard, "") }

// tokenizer tokenizes rendered prompts, in which only the template's own control tokens count as such.
// The engine tokenizes the text between control tokens apart, so those runs can be remembered.
type tokenizer struct {
	vocab    *llama.Vocab
	controls map[string]llama.Token
	// firsts are the bytes that spellings start with, and lengths holds those of the spellings for each, longest first.
	firsts  []byte
	lengths [256][]int
	// splitAtGuards is set if the engine would find some of the controls in text by itself.
	splitAtGuards bool
	runs          *runMemory
}

func newTokenizer(vocab *llama.Vocab) *tokenizer {
	t := &tokenizer{vocab: vocab, controls: map[string]llama.Token{}, runs: newRunMemory(vocab)}
	for token := range llama.Token(vocab.Size()) {
		if spelling := vocab.Piece(token); isControl(vocab, token) && spelling != "" {
			t.splitAtGuards = t.splitAtGuards || vocab.IsUserDefined(token)
			t.controls[spelling] = token
			t.lengths[spelling[0]] = append(t.lengths[spelling[0]], len(spelling))
		}
	}
	for i, lengths := range t.lengths {
		if len(lengths) > 0 {
			t.firsts = append(t.firsts, byte(i))
		}
		slices.Sort(lengths)
		t.lengths[i] = slices.Compact(lengths)
		slices.Reverse(t.lengths[i])
	}
	return t
}

// controlSpelling is that of tokens such as <|start|> and <turn|>, and not of markup such as <think>.
var controlSpelling = regexp.MustCompile(`^<[|｜].*>$|^<.*[|｜]>$`)

// isControl also takes the tokens that the engine treats as ordinary, though they open and close turns, as in gpt-oss.
func isControl(vocab *llama.Vocab, token llama.Token) bool {
	return vocab.IsControl(token) || vocab.IsUserDefined(token) && controlSpelling.MatchString(vocab.Piece(token))
}

// nextControl finds the first control token spelled in text. Without one, start and end are len(text).
func (t *tokenizer) nextControl(text string) (token llama.Token, start, end int) {
	// A search for one byte is many times faster than a look at each. The window bounds it for a byte that is rare.
	const window = 1024
	token, start, end = llama.NoToken, len(text), len(text)
	for from := 0; from < start; from += window {
		for _, first := range t.firsts {
			for at, to := from, min(from+window, start); at < to; at++ {
				distance := strings.IndexByte(text[at:to], first)
				if distance < 0 {
					break
				}
				at += distance
				if found, n := t.leadingControl(text[at:]); n > 0 {
					token, start, end = found, at, at+n
					break
				}
			}
		}
	}
	return token, start, end
}

// leadingControl returns the longest control token that text begins with, and its length or 0.
func (t *tokenizer) leadingControl(text string) (llama.Token, int) {
	for _, n := range t.lengths[text[0]] {
		if n <= len(text) {
			if token, ok := t.controls[text[:n]]; ok {
				return token, n
			}
		}
	}
	return llama.NoToken, 0
}

// protect makes text stay text.
func (t *tokenizer) protect(text string) string {
	var guarded strings.Builder
	for {
		token, start, _ := t.nextControl(text)
		if token == llama.NoToken {
			if guarded.Len() == 0 {
				return text
			}
			return guarded.String() + text
		}
		_, first := utf8.DecodeRuneInString(text[start:])
		guarded.WriteString(text[:start+first] + guard)
		text = text[start+first:]
	}
}

// whiteSpace is what C's isspace takes, as the engine does.
const whiteSpace = " \t\n\v\f\r"

// appendTokens adds the tokens of a piece of a prompt to those before it.
func (t *tokenizer) appendTokens(tokens []llama.Token, namespace, rendered string) (_ []llama.Token, err error) {
	var parts [][]llama.Token
	for rendered != "" {
		control, start, end := t.nextControl(rendered)
		text := rendered[:start]
		if !t.splitAtGuards {
			text = unguard(text)
		}
		rendered = rendered[end:]
		left, right := t.vocab.Strips(control)
		if left {
			text = strings.TrimRight(text, whiteSpace)
		}
		if right {
			rendered = strings.TrimLeft(rendered, whiteSpace)
		}
		for part := range strings.SplitSeq(text, guard) {
			if parts, err = t.runs.appendParts(parts, run{namespace: namespace, text: part}); err != nil {
				return nil, err
			}
		}
		if control != llama.NoToken {
			parts = append(parts, []llama.Token{control})
		}
	}
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	tokens = slices.Grow(tokens, size+1)
	for _, part := range parts {
		tokens = append(tokens, part...)
	}
	if bos := t.vocab.BOS(); t.vocab.AddsBOS() && bos != llama.NoToken && (len(tokens) == 0 || tokens[0] != bos) {
		tokens = slices.Insert(tokens, 0, bos)
	}
	return tokens, nil
}
