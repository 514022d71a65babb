package responses

import (
	"cmp"
	"encoding/json/jsontext"
	"slices"
	"strings"

	"simmer/server/internal/chat"
	"simmer/server/internal/wire"
)

// input is a user's text, or an array of items.
type input []item

func (in *input) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return wire.StringOrList(d, in, "a string or an array of items", func(text string) item {
		return item{Role: "user", Content: content{plainText(text)}}
	})
}

// item has the fields of every type of input item. It is also the form in which items are stored.
type item struct {
	Type string `json:"type,omitzero"`
	ID   string `json:"id,omitzero"`

	Role    string  `json:"role,omitzero"`
	Content content `json:"content,omitzero"`

	Summary          content `json:"summary,omitzero"`
	EncryptedContent string  `json:"encrypted_content,omitzero"`

	CallID    string        `json:"call_id,omitzero"`
	Namespace string        `json:"namespace,omitzero"`
	Name      string        `json:"name,omitzero"`
	Arguments wire.JSONText `json:"arguments,omitzero"`
	Input     wire.JSONText `json:"input,omitzero"`
	// Output is decoded once the type is known, since hosted tools give it other shapes.
	Output jsontext.Value `json:"output,omitzero"`

	Tools []tool `json:"tools,omitzero"`

	// Reasoning and Text are those of a configuration_update.
	Reasoning struct {
		Effort string `json:"effort,omitzero"`
	} `json:"reasoning,omitzero"`
	Text jsontext.Value `json:"text,omitzero"`
}

func (it item) isReference() bool {
	return it.Type == "item_reference" || it.Type == "" && it.ID != "" && it.Role == "" && it.Content == nil
}

// output returns a tool's result.
func (it item) output() (content, error) {
	if !wire.Given(it.Output) {
		return nil, nil
	}
	if it.Output.Kind() == '"' {
		// The only error is for a broken character, which is replaced as in any other string.
		text, _ := jsontext.AppendUnquote(make([]byte, 0, len(it.Output)), it.Output)
		return content{plainText(string(text))}, nil
	}
	var result struct {
		Output content `json:"output"`
	}
	err := wire.Unmarshal(slices.Concat([]byte(`{"output":`), it.Output, []byte(`}`)), &result)
	return result.Output, err
}

// content is a string, or an array of parts.
type content []part

type part struct {
	Type     string        `json:"type"`
	Text     string        `json:"text,omitzero"`
	Refusal  string        `json:"refusal,omitzero"`
	ImageURL chat.ImageURL `json:"image_url,omitzero"`
}

func (c *content) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return wire.StringOrList(d, c, "a string or an array of content parts", plainText)
}

func plainText(text string) part {
	return part{Type: "input_text", Text: text}
}

var textTypes = []string{"input_text", "output_text", "text", "refusal", "reasoning_text", "summary_text"}

func (p part) isText() bool { return slices.Contains(textTypes, p.Type) }

// isImageFor is false for an image that is only a file_id.
func (p part) isImageFor(role chat.Role) bool {
	return p.Type == "input_image" && p.ImageURL != "" && role.TakesImages()
}

// message refuses what the model cannot read, since whoever wrote the message can send another.
func (c content) message(role chat.Role) (chat.Message, error) {
	for i, p := range c {
		switch {
		case p.isText() || p.isImageFor(role):
		case p.Type == "input_image" && role.TakesImages():
			return chat.Message{}, wire.Invalid("content[%d].image_url is required: this server keeps no files", i)
		default:
			return chat.Message{}, wire.Invalid("content[%d].type %q is not supported here: %s", i, p.Type, chat.OnlyTextAndImages)
		}
	}
	return c.messageWithNotes(role), nil
}

// messageWithNotes is for what an agent cannot take back: a refusal would meet every later request too.
func (c content) messageWithNotes(role chat.Role) chat.Message {
	m := chat.Message{Role: role}
	texts := make([]string, len(c))
	for i, p := range c {
		switch {
		case p.isText():
			texts[i] = p.Text + p.Refusal
		case p.isImageFor(role):
			texts[i] = m.AddImage(p.ImageURL)
		default:
			texts[i] = chat.LeftOut(cmp.Or(strings.TrimPrefix(p.Type, "input_"), "content"))
		}
	}
	m.Text = strings.Join(texts, chat.PartSeparator)
	return m
}

func (c content) textWithNotes() string { return c.messageWithNotes(chat.Assistant).Text }
