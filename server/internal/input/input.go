// Package input turns the text, token ids and images of a request into tokens, for generating and embedding alike.
package input

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"
	"strings"

	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/jsonvalue"
	"simmer/server/internal/loaded"
)

// Prompts is a field that holds one Input, or an array of them. As in llama-server, an array with a token id in it is one.
type Prompts []Input

// Input is a string, an array of token ids and strings, or an object with a prompt_string or with content parts.
type Input []inputPart

type inputPart struct {
	text string
	// tokens are set in place of text.
	tokens []llama.Token
	// media are the URLs of the images for the markers in text.
	media []string
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (p *Prompts) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	switch d.PeekKind() {
	case 'n':
		return d.SkipValue()
	case '[':
	default:
		*p = Prompts{nil}
		return json.UnmarshalDecode(d, &(*p)[0])
	}
	*p = Prompts{}
	single := false
	err := eachElement(d, func() error {
		isToken := d.PeekKind() == '0'
		if !isToken || len(*p) == 0 {
			*p = append(*p, nil)
		}
		last := &(*p)[len(*p)-1]
		if single = single || isToken; isToken {
			return last.readToken(d)
		}
		return json.UnmarshalDecode(d, last)
	})
	if single {
		*p = Prompts{slices.Concat(*p...)}
	}
	return err
}

func eachElement(d *jsontext.Decoder, read func() error) error {
	_, err := d.ReadToken()
	for err == nil && d.PeekKind() != ']' {
		err = read()
	}
	if err == nil {
		_, err = d.ReadToken()
	}
	return err
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (in *Input) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '{' {
		return in.readParts(d)
	}
	var object struct {
		Text    *string       `json:"prompt_string"`
		Media   []string      `json:"multimodal_data"`
		Content []contentPart `json:"content"`
	}
	switch err := json.UnmarshalDecode(d, &object); {
	case err != nil:
		return err
	case object.Text == nil && object.Content != nil:
		return in.joinContent(object.Content)
	case object.Text == nil:
		return jsonvalue.Expected("a string, an array of token ids, or an object with a prompt_string or content")
	}
	for i, file := range object.Media {
		object.Media[i] = "data:;base64," + file
	}
	*in = Input{{text: *object.Text, media: object.Media}}
	return nil
}

// contentPart is as in a message of OpenAI's.
type contentPart struct {
	Type     string        `json:"type"`
	Text     string        `json:"text"`
	ImageURL chat.ImageURL `json:"image_url"`
}

func (in *Input) joinContent(parts []contentPart) error {
	var text strings.Builder
	var media []string
	for _, part := range parts {
		switch {
		case part.Type == "text":
			text.WriteString(part.Text)
		case part.Type == "image_url" && part.ImageURL != "":
			text.WriteString(chat.MediaMarker)
			media = append(media, string(part.ImageURL))
		default:
			return jsonvalue.Expected("an object whose content has only text and image_url parts")
		}
	}
	*in = Input{{text: text.String(), media: media}}
	return nil
}

// HasImages reports whether the input is one for ImagePrompt.
func (in Input) HasImages() bool { return len(in) == 1 && len(in[0].media) > 0 }

func (in *Input) readParts(d *jsontext.Decoder) error {
	if d.PeekKind() != '[' {
		return jsonvalue.StringOrList(d, in, "a string or an array of token ids", func(text string) inputPart { return inputPart{text: text} })
	}
	*in = Input{}
	return eachElement(d, func() error {
		if d.PeekKind() == '0' {
			return in.readToken(d)
		}
		*in = append(*in, inputPart{})
		return json.UnmarshalDecode(d, &(*in)[len(*in)-1])
	})
}

// readToken keeps a run of ids in one part, since there may be millions.
func (in *Input) readToken(d *jsontext.Decoder) error {
	if n := len(*in); n == 0 || (*in)[n-1].tokens == nil {
		*in = append(*in, inputPart{})
	}
	part := &(*in)[len(*in)-1]
	part.tokens = append(part.tokens, 0)
	return json.UnmarshalDecode(d, &part.tokens[len(part.tokens)-1])
}

func (p *inputPart) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '"' {
		return jsonvalue.Mismatch(d, "a token id or a string")
	}
	return json.UnmarshalDecode(d, &p.text)
}

// Texts returns all the text in the prompts.
func (p Prompts) Texts() (texts []string) {
	for _, input := range p {
		for _, part := range input {
			texts = append(texts, part.text)
		}
	}
	return texts
}

// Tokenize returns the tokens of an input whose text has been checked. Special ones are added only if it begins with text.
func (in Input) Tokenize(vocab *llama.Vocab, options llama.TokenizeOptions) ([]llama.Token, error) {
	return in.TokenizeWith(vocab.Tokenize, vocab, options)
}

// TokenizeWith is Tokenize with another function for the text.
func (in Input) TokenizeWith(tokenize func(string, llama.TokenizeOptions) ([]llama.Token, error), vocab *llama.Vocab, options llama.TokenizeOptions) ([]llama.Token, error) {
	var tokens []llama.Token
	for _, part := range in {
		if len(part.media) > 0 {
			return nil, fault.Invalid("multimodal_data is only for a whole prompt of a completion or a whole input to embed")
		}
		if part.tokens != nil {
			tokens = append(tokens, part.tokens...)
		} else {
			more, err := tokenize(part.text, options)
			if err != nil {
				return nil, fault.Invalid("%v", err)
			}
			tokens = append(tokens, more...)
		}
		options.AddSpecial = false
	}
	if err := vocab.Check(tokens); err != nil {
		return nil, fault.Invalid("%v", err)
	}
	return tokens, nil
}

// CheckText refuses the text of a request if it is too much to tokenize, whatever the context.
func CheckText(vocab *llama.Vocab, texts ...string) error { return chat.CheckText(vocab, 0, texts...) }

// CheckTokenCount refuses a request whose prompts or inputs have too many tokens together.
func CheckTokenCount(m *loaded.Model, tokens int) error {
	const maxRequestTokens = 1 << 21
	if limit := max(maxRequestTokens, m.ContextSize()); tokens > limit {
		return fault.Invalid("the request has more than %d tokens in all", limit)
	}
	return nil
}
