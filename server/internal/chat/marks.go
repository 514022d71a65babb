package chat

import (
	"slices"
	"strings"

	"simmer/llama"
)

// Jinja does not say where messages begin, and a render per message would be quadratic.
// So the tokens that open a message are learned once, and then looked for in each prompt.

// longestGenerationPrompt is the furthest from a prompt's end that its last message can open and still be empty.
const longestGenerationPrompt = 24

// boundary is the text between two messages.
type boundary struct{ closing, opening string }

// boundaries returns the one before a reply, and the one after it.
func (t *Template) boundaries() (found [2]boundary) {
	probe := []Message{
		{Role: User, Text: "Alpha"}, {Role: Assistant, Text: "Bravo"},
		{Role: User, Text: "Charlie"}, {Role: Assistant, Text: "Delta"}, {Role: User, Text: "Echo"},
	}
	whole, _ := t.execute(Conversation{Messages: probe, NoGenerationPrompt: true}, t.abilities, t.now())
	for i := range found {
		// Between two texts stand the close of one message, as it is when nothing follows, and the opening of the next.
		head, _ := t.execute(Conversation{Messages: probe[:i+1], NoGenerationPrompt: true}, t.abilities, t.now())
		_, closing, _ := strings.Cut(head, probe[i].Text)
		_, rest, _ := strings.Cut(whole, probe[i].Text)
		between, _, _ := strings.Cut(rest, probe[i+1].Text)
		closed := CommonPrefix([]byte(between), []byte(closing))
		found[i] = boundary{between[:closed], between[closed:]}
	}
	return found
}

func (t *Template) findOpeners(boundaries [2]boundary) [][]llama.Token {
	var openers [][]llama.Token
	for _, b := range boundaries {
		tokens, _ := t.vocab.Tokenize(strings.TrimLeft(b.opening, whiteSpace), llama.TokenizeOptions{ParseControl: true})
		switch {
		case len(tokens) == 0:
		case isControl(t.vocab, tokens[0]):
			openers = append(openers, tokens[:1])
		default:
			// The last token may merge with the message's text.
			openers = append(openers, tokens[:max(1, len(tokens)-1)])
		}
	}
	return slices.CompactFunc(openers, slices.Equal)
}

// Marks returns the positions in a prompt at which a later one is likely to differ:
// where each message begins, and last where the generation prompt does.
func (t *Template) Marks(tokens []llama.Token) []int {
	marks := t.messageStarts(tokens)
	if len(marks) == 0 || marks[len(marks)-1] < len(tokens)-longestGenerationPrompt {
		marks = append(marks, max(0, len(tokens)-1))
	}
	return marks
}

func (t *Template) messageStarts(tokens []llama.Token) []int {
	var starts []int
	for _, opener := range t.openers {
		for i, first := 1, opener[0]; i < len(tokens); i++ {
			if tokens[i] == first && slices.Equal(tokens[i:min(i+len(opener), len(tokens))], opener) {
				starts = append(starts, i)
			}
		}
	}
	slices.Sort(starts)
	return slices.Compact(starts)
}

// CommonPrefix returns the length of the longest common prefix.
func CommonPrefix[T comparable](a, b []T) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
