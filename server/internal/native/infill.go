package native

import (
	"cmp"
	"net/http"
	"slices"

	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/generate"
	"simmer/server/internal/input"
	"simmer/server/internal/wire"
)

type infillRequest struct {
	completionOptions
	Prefix input.Input `json:"input_prefix"`
	Suffix input.Input `json:"input_suffix"`
	// Prompt follows the prefix, and is never cut.
	Prompt input.Input `json:"prompt"`
	Extra  []extraFile `json:"input_extra"`
}

type extraFile struct {
	Name string  `json:"filename"`
	Text *string `json:"text"`
}

// defaultInfillSize is llama-server's -b.
const defaultInfillSize = 2048

// Infill writes what belongs between a prefix and a suffix.
func Infill(completer *generate.Completer, reply *wire.Reply, r *http.Request) error {
	if fim := completer.Vocab.Infill(); completer.Vocab.Check([]llama.Token{fim.Prefix, fim.Suffix, fim.Middle}) != nil {
		return fault.New(fault.NotSupported, "Infill is not supported by this model: it lacks a prefix, suffix or middle token")
	}
	request := infillRequest{completionOptions: completionOptions{Params: completer.NewParams()}}
	if err := wire.Decode(r, &request); err != nil {
		return err
	}
	if err := completer.Resolve(&request.Params); err != nil {
		return err
	}
	if request.Prefix == nil || request.Suffix == nil {
		return fault.Invalid("input_prefix and input_suffix are required")
	}
	if err := input.CheckText(completer.Vocab, request.texts()...); err != nil {
		return err
	}
	prompt, err := request.prompt(completer)
	if err != nil {
		return err
	}
	return complete(completer, reply, r, []chat.Prompt{prompt}, request.completionOptions)
}

func (q *infillRequest) texts() []string {
	texts := input.Prompts{q.Prefix, q.Suffix, q.Prompt}.Texts()
	for _, file := range q.Extra {
		if file.Text != nil {
			texts = append(texts, file.Name, *file.Text)
		}
	}
	return texts
}

// prompt has the very tokens that llama-server would make, since editors are tuned to what it keeps.
func (q *infillRequest) prompt(completer *generate.Completer) (chat.Prompt, error) {
	prefix, prefixErr := q.Prefix.Tokenize(completer.Vocab, llama.TokenizeOptions{})
	suffix, suffixErr := q.Suffix.Tokenize(completer.Vocab, llama.TokenizeOptions{})
	typed, typedErr := q.Prompt.Tokenize(completer.Vocab, llama.TokenizeOptions{ParseControl: true})
	extra, extraErr := extraTokens(completer.Vocab, q.Extra)
	if err := cmp.Or(prefixErr, suffixErr, typedErr, extraErr); err != nil {
		return chat.Prompt{}, err
	}
	// The prefix gets three quarters of the size, and the other files what the context has beyond it.
	size, fim := cmp.Or(completer.InfillSize, defaultInfillSize), completer.Vocab.Infill()
	extra = lastTokens(extra, completer.ContextSize()-size-2*completer.Defaults.MaxTokens)
	first := slices.Concat([]llama.Token{fim.Prefix}, lastTokens(prefix, 3*(size/4)), typed)
	second := slices.Concat([]llama.Token{fim.Suffix}, suffix[:min(len(suffix), max(0, size/4-2-len(typed)))])
	if completer.SPMInfill {
		first, second = second, first
	}
	if completer.Vocab.AddsBOS() {
		first = slices.Insert(first, 0, completer.Vocab.BOS())
	}
	tokens := slices.Concat(extra, first, second, []llama.Token{fim.Middle})
	// The next request differs after the other files if the cursor has moved, and else near what was typed.
	marks := []int{len(extra), len(tokens) - 1}
	if completer.SPMInfill {
		marks = slices.Insert(marks, 1, len(tokens)-1-len(typed))
	} else {
		marks = slices.Insert(marks, 1, len(extra)+len(first)-len(typed))
	}
	return chat.Prompt{Tokens: tokens, Marks: slices.Compact(marks)}, nil
}

func lastTokens(tokens []llama.Token, n int) []llama.Token {
	return tokens[len(tokens)-min(len(tokens), max(0, n)):]
}

// extraTokens lays the other files out as a repository, if the model has tokens for that. The names are llama-server's.
func extraTokens(vocab *llama.Vocab, files []extraFile) (tokens []llama.Token, err error) {
	add := func(opener llama.Token, text string) {
		if opener != llama.NoToken {
			tokens = append(tokens, opener)
		}
		more, failure := vocab.Tokenize(text, llama.TokenizeOptions{})
		if tokens = append(tokens, more...); failure != nil {
			err = fault.Invalid("input_extra: %v", failure)
		}
	}
	fim := vocab.Infill()
	if fim.Repository != llama.NoToken {
		add(fim.Repository, "myproject\n")
	}
	for i, file := range files {
		switch {
		case file.Text == nil:
			return nil, fault.Invalid("input_extra[%d].text is required", i)
		case fim.FileSeparator != llama.NoToken:
			add(fim.FileSeparator, cmp.Or(file.Name, "tmp")+"\n")
		default:
			add(llama.NoToken, "\n\n--- snippet ---\n\n")
		}
		add(llama.NoToken, *file.Text)
	}
	if fim.FileSeparator != llama.NoToken {
		add(fim.FileSeparator, "filename\n")
	}
	return tokens, err
}
