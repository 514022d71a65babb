package openai

import (
	"cmp"
	"encoding/json/jsontext"
	"strings"

	"simmer/server/internal/chat"
	"simmer/server/internal/wire"
)

type message struct {
	Role             string     `json:"role"`
	Content          content    `json:"content"`
	ReasoningContent string     `json:"reasoning_content"`
	Reasoning        string     `json:"reasoning"`
	Refusal          string     `json:"refusal"`
	ToolCalls        []toolCall `json:"tool_calls"`
	ToolCallID       string     `json:"tool_call_id"`
}

type toolCall struct {
	ID       string `json:"id"`
	Function struct {
		Name      string        `json:"name"`
		Arguments wire.JSONText `json:"arguments"`
	} `json:"function"`
}

// content is a string, or an array of parts.
type content []part

type part struct {
	Type     string        `json:"type"`
	Text     string        `json:"text"`
	Refusal  string        `json:"refusal"`
	ImageURL chat.ImageURL `json:"image_url"`
	// Name is that of the tool that a tool_reference announces.
	Name string `json:"name"`
}

func (c *content) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return wire.StringOrList(d, c, "a string or an array of content parts", func(text string) part { return part{Type: "text", Text: text} })
}

var roles = map[string]chat.Role{
	"system": chat.System, "developer": chat.System, "user": chat.User, "assistant": chat.Assistant, "tool": chat.Tool,
}

func neutralMessages(messages []message, tools *chat.Toolbox) (neutral []chat.Message, err error) {
	neutral = make([]chat.Message, len(messages))
	for i, m := range messages {
		if neutral[i], err = m.neutral(tools); err != nil {
			return nil, wire.Invalid("messages[%d].%v", i, err)
		}
	}
	return neutral, nil
}

// neutral returns errors that begin with the name of the field at fault.
func (m message) neutral(tools *chat.Toolbox) (chat.Message, error) {
	role, known := roles[m.Role]
	if !known {
		return chat.Message{}, wire.Invalid("role must be system, developer, user, assistant or tool, not %q", m.Role)
	}
	if m.Content == nil && role != chat.Assistant && role != chat.Tool {
		return chat.Message{}, wire.Invalid("content is required")
	}
	neutral := chat.Message{Role: role, CallID: m.ToolCallID}
	texts := make([]string, len(m.Content))
	for i, part := range m.Content {
		switch {
		case part.Type == "text" || part.Type == "refusal":
			texts[i] = part.Text + part.Refusal
		case part.Type == "image_url" && part.ImageURL == "" && role == chat.User:
			return chat.Message{}, wire.Invalid("content[%d].image_url.url is required", i)
		case part.Type == "image_url" && part.ImageURL != "" && role.TakesImages():
			texts[i] = neutral.AddImage(part.ImageURL)
		case part.Type == "tool_reference" && role == chat.Tool:
			texts[i] = tools.Announce(part.Name)
		case role == chat.Tool && part.Type != "":
			texts[i] = chat.LeftOut(strings.TrimSuffix(part.Type, "_url"))
		default:
			return chat.Message{}, wire.Invalid("content[%d].type %q is not supported here: %s", i, part.Type, chat.OnlyTextAndImages)
		}
	}
	neutral.Text = strings.Join(texts, chat.PartSeparator)
	if role == chat.Assistant {
		neutral.Text, neutral.Reasoning = cmp.Or(neutral.Text, m.Refusal), cmp.Or(m.ReasoningContent, m.Reasoning)
		for _, call := range m.ToolCalls {
			neutral.Calls = append(neutral.Calls, chat.Call{ID: call.ID, Name: call.Function.Name, Arguments: string(call.Function.Arguments)})
		}
	}
	return neutral, nil
}
