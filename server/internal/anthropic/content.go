package anthropic

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"strings"

	"simmer/server/internal/astext"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/jsonvalue"
)

// content is a string, or an array of blocks.
type content []block

const contentForms = jsonvalue.Expected("a string or an array of content blocks")

func (c *content) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return jsonvalue.StringOrList(d, c, contentForms, func(text string) block { return block{Type: "text", Text: text} })
}

// block is any type of block. It encodes again, for those that reach the model as JSON.
type block struct {
	Type string `json:"type"`
	Text string `json:"text,omitzero"`

	// tool_use
	ID      string         `json:"id,omitzero"`
	Toolset string         `json:"toolset_name,omitzero"`
	Name    string         `json:"name,omitzero"`
	Input   jsonvalue.Text `json:"input,omitzero"`

	// tool_result, and the tool_reference inside one
	ToolUseID string       `json:"tool_use_id,omitzero"`
	Content   innerContent `json:"content,omitzero"`
	IsError   bool         `json:"is_error,omitzero"`
	Status    string       `json:"status,omitzero"`
	ToolName  string       `json:"tool_name,omitzero"`

	// document, image and search_result
	Title   string `json:"title,omitzero"`
	Context string `json:"context,omitzero"`
	Source  source `json:"source,omitzero"`

	Others jsontext.Value `json:",embed"`
}

// innerContent is a block's own content, which in the result of a server's tool may be an object.
type innerContent struct {
	blocks content
	object jsontext.Value
}

func (c *innerContent) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() == '{' {
		return json.UnmarshalDecode(d, &c.object)
	}
	return c.blocks.UnmarshalJSONFrom(d)
}

func (c innerContent) MarshalJSONTo(e *jsontext.Encoder) error {
	if c.object != nil {
		return e.WriteValue(c.object)
	}
	return json.MarshalEncode(e, c.blocks)
}

// source is a document's or an image's data, or a search result's address.
type source struct {
	address string
	Type    string  `json:"type"`
	Data    string  `json:"data,omitzero"`
	URL     string  `json:"url,omitzero"`
	Content content `json:"content,omitzero"`
}

func (s *source) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	type object source
	if d.PeekKind() == '"' {
		return json.UnmarshalDecode(d, &s.address)
	}
	return json.UnmarshalDecode(d, (*object)(s))
}

func (s source) MarshalJSONTo(e *jsontext.Encoder) error {
	type object source
	if s.address != "" {
		return e.WriteToken(jsontext.String(s.address))
	}
	return json.MarshalEncode(e, object(s))
}

// partOrNote is for a result or a past answer, which an agent cannot take back: a refusal would meet every later request too.
func (b block) partOrNote(m *chat.Message) string {
	switch {
	case b.Type == "document" && b.Source.Type == "content":
		texts := []string{b.Title, b.Context}
		for _, inner := range b.Source.Content {
			texts = append(texts, inner.partOrNote(m))
		}
		return astext.Join(texts...)
	case b.Type == "image" && !m.Role.TakesImages():
		return astext.Part(b.Type, b)
	}
	text, err := b.part(m)
	switch {
	case err == nil:
		return text
	case b.Type == "document":
		return astext.Join(b.Title, b.Context, astext.Part(b.Type, b))
	default:
		return astext.Part(b.Type, b)
	}
}

// part is as text, but also takes an image, which it adds to the block's message.
func (b block) part(m *chat.Message) (string, error) {
	switch {
	case b.Type != "image":
		return b.text()
	case b.Source.Type == "base64":
		return m.AddImage(chat.ImageURL("data:;base64," + b.Source.Data)), nil
	case b.Source.Type == "url":
		return m.AddImage(chat.ImageURL(b.Source.URL)), nil
	default:
		return "", unsupported("source.type", b.Source.Type)
	}
}

// text returns what the model reads of a block. Its errors begin with the name of the field at fault.
func (b block) text() (string, error) {
	switch {
	case b.Type == "text":
		return b.Text, nil
	case b.Type == "search_result":
		body, err := b.Content.blocks.onlyText("content")
		return astext.Join(b.Title, b.Source.address, body), err
	case b.Type == "document" && b.Source.Type == "text":
		return astext.Join(b.Title, b.Context, b.Source.Data), nil
	case b.Type == "document" && b.Source.Type == "content":
		body, err := b.Source.Content.onlyText("source.content")
		return astext.Join(b.Title, b.Context, body), err
	case b.Type == "document":
		return "", unsupported("source.type", b.Source.Type)
	default:
		return "", unsupported("type", b.Type)
	}
}

func (c content) onlyText(field string) (string, error) {
	texts := make([]string, len(c))
	for i, b := range c {
		if b.Type != "text" {
			return "", fault.Invalid("%s[%d].%v", field, i, unsupported("type", b.Type))
		}
		texts[i] = b.Text
	}
	return join(texts), nil
}

func unsupported(field, value string) error {
	if value == "" {
		return fault.Invalid("%s is required", field)
	}
	return fault.Invalid("%s %q is not supported here: %s", field, value, chat.OnlyTextAndImages)
}

func join(texts []string) string { return strings.Join(texts, chat.PartSeparator) }
