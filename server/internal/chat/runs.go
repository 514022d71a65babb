package chat

import (
	"slices"
	"strings"

	"simmer/internal/bounded"
	"simmer/llama"
)

const maxRunsBytes = 64 << 20

// run is text that the engine tokenizes apart from what is around it. Its namespace keeps timing from telling what others have sent.
type run struct {
	namespace, text string
	parseControl    bool
}

// runMemory tokenizes runs, and remembers the latest.
type runMemory struct {
	vocab  *llama.Vocab
	tokens *bounded.LRU[run, []llama.Token]
}

func newRunMemory(vocab *llama.Vocab) *runMemory {
	return &runMemory{vocab, bounded.NewLRU(maxRunsBytes, func(r run, tokens []llama.Token) int {
		return len(r.namespace) + len(r.text) + 4*cap(tokens)
	})}
}

// appendParts adds the tokens of each section of a run. They are shared, and must not be changed.
func (m *runMemory) appendParts(parts [][]llama.Token, r run) ([][]llama.Token, error) {
	if r.text == "" {
		return parts, nil
	}
	for section := range m.vocab.Sections(r.text) {
		tokens, err := m.tokenize(run{r.namespace, section, r.parseControl})
		if err != nil {
			return nil, err
		}
		parts = append(parts, tokens)
	}
	return parts, nil
}

func (m *runMemory) tokenize(r run) ([]llama.Token, error) {
	if tokens, ok := m.tokens.Get(r); ok {
		return tokens, nil
	}
	tokens, err := m.vocab.Tokenize(r.text, llama.TokenizeOptions{ParseControl: r.parseControl})
	if err != nil {
		return nil, err
	}
	// Copies, so that neither keeps a larger buffer alive.
	r.text, tokens = strings.Clone(r.text), slices.Clone(tokens)
	m.tokens.Put(r, tokens)
	return tokens, nil
}

// ForgetTokenizations drops the text that a namespace has sent.
func (t *Template) ForgetTokenizations(namespace string) {
	m := t.tokenizer.runs
	for r := range m.tokens.Snapshot() {
		if r.namespace == namespace {
			m.tokens.Remove(r)
		}
	}
}

// TokenizePlain is Vocab.Tokenize for the text of a plain prompt, without redoing what the namespace has sent before.
func (t *Template) TokenizePlain(namespace, text string, options llama.TokenizeOptions) ([]llama.Token, error) {
	frame, err := t.vocab.Tokenize("", options)
	if err != nil {
		return nil, err
	}
	var opening []llama.Token
	if len(frame) > 0 && t.vocab.AddsBOS() {
		opening = frame[:1]
	}
	parts, err := t.tokenizer.runs.appendParts([][]llama.Token{opening}, run{namespace, text, options.ParseControl})
	return slices.Concat(append(parts, frame[len(opening):])...), err
}
