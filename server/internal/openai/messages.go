package openai

import (
	"cmp"
	"encoding/json/jsontext"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"simmer/server/internal/astext"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/jsonvalue"
)

type message struct {
	Role       string     `json:"role"`
	Name       string     `json:"name"`
	Content    content    `json:"content"`
	Refusal    string     `json:"refusal"`
	ToolCalls  []toolCall `json:"tool_calls"`
	ToolCallID string     `json:"tool_call_id"`
	// FunctionCall is what tool_calls replaced.
	FunctionCall *functionCall `json:"function_call"`
	Audio        *struct {
		Transcript string `json:"transcript"`
	} `json:"audio"`

	// Each provider has a field of its own for reasoning, and clients send back the one that they were written for.
	ReasoningContent string         `json:"reasoning_content"`
	Reasoning        jsontext.Value `json:"reasoning"`
	ReasoningText    jsontext.Value `json:"reasoning_text"`
	ReasoningDetails jsontext.Value `json:"reasoning_details"`
	Thinking         jsontext.Value `json:"thinking"`
	ThinkingBlocks   jsontext.Value `json:"thinking_blocks"`
}

type functionCall struct {
	Name      string         `json:"name"`
	Arguments jsonvalue.Text `json:"arguments"`
}

type toolCall struct {
	ID       string       `json:"id"`
	Function functionCall `json:"function"`
	Custom   *struct {
		Name  string `json:"name"`
		Input string `json:"input"`
	} `json:"custom"`
}

func (c toolCall) neutral() chat.Call {
	if c.Custom != nil {
		return chat.Call{ID: c.ID, Name: c.Custom.Name, Arguments: astext.CustomArguments(c.Custom.Input)}
	}
	return chat.Call{ID: c.ID, Name: c.Function.Name, Arguments: string(c.Function.Arguments)}
}

// content is a string, or an array of parts.
type content []part

type part struct {
	Type     string        `json:"type"`
	Text     string        `json:"text,omitzero"`
	Refusal  string        `json:"refusal,omitzero"`
	ImageURL chat.ImageURL `json:"image_url,omitzero"`
	// Name is that of the tool that a tool_reference announces.
	Name   string         `json:"name,omitzero"`
	Others jsontext.Value `json:",embed"`
}

// text returns what the model reads of a part, if that is text.
func (p part) text() (text string, isText bool) {
	if p.Type == "file" {
		return astext.File(gjson.GetBytes(p.Others, "file.filename").Str, gjson.GetBytes(p.Others, "file.file_data").Str)
	}
	return p.Text + p.Refusal, slices.Contains([]string{"text", "refusal", "input_text", "output_text"}, p.Type)
}

func (c *content) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return jsonvalue.StringOrList(d, c, "a string or an array of content parts", func(text string) part { return part{Type: "text", Text: text} })
}

var roles = map[string]chat.Role{
	"system": chat.System, "developer": chat.System, "user": chat.User, "assistant": chat.Assistant, "tool": chat.Tool, "function": chat.Tool,
}

func neutralMessages(messages []message, tools *chat.Toolbox) (neutral []chat.Message, err error) {
	neutral = make([]chat.Message, len(messages))
	// A function_call has no id, and is answered by the next message of the role function.
	var functionCallID string
	for i, m := range messages {
		if m.FunctionCall != nil && m.FunctionCall.Name != "" && len(m.ToolCalls) == 0 {
			functionCallID = "call_" + strconv.Itoa(i)
			m.ToolCalls = []toolCall{{ID: functionCallID, Function: *m.FunctionCall}}
		}
		if m.Role == "function" {
			m.ToolCallID = functionCallID
		}
		if neutral[i], err = m.neutral(tools); err != nil {
			return nil, fault.Invalid("messages[%d].%v", i, err)
		}
	}
	return neutral, nil
}

// neutral returns errors that begin with the name of the field at fault.
func (m message) neutral(tools *chat.Toolbox) (chat.Message, error) {
	role, known := roles[m.Role]
	if !known {
		return chat.Message{}, fault.Invalid("role must be system, developer, user, assistant or tool, not %q", m.Role)
	}
	if m.Content == nil && role != chat.Assistant && role != chat.Tool {
		return chat.Message{}, fault.Invalid("content is required")
	}
	neutral := chat.Message{Role: role, CallID: m.ToolCallID}
	var texts, thoughts []string
	for i, part := range m.Content {
		text, isText := part.text()
		switch {
		case isText:
		case role == chat.Assistant && astext.IsReasoning(part.Type):
			thoughts = append(thoughts, astext.Reasoning(part))
			continue
		case part.Type == "image_url" && part.ImageURL == "" && role == chat.User:
			return chat.Message{}, fault.Invalid("content[%d].image_url.url is required", i)
		case part.Type == "image_url" && part.ImageURL != "" && role.TakesImages():
			text = neutral.AddImage(part.ImageURL)
		case part.Type == "tool_reference" && role == chat.Tool:
			text = tools.Announce(part.Name)
		case (role == chat.Tool || role == chat.Assistant) && part.Type != "":
			text = astext.Part(part.Type, part)
		default:
			return chat.Message{}, fault.Invalid("content[%d].type %q is not supported here: %s", i, part.Type, chat.OnlyTextAndImages)
		}
		texts = append(texts, text)
	}
	neutral.Text = strings.Join(texts, chat.PartSeparator)
	switch {
	case role == chat.Assistant:
		neutral.Text, neutral.Reasoning = cmp.Or(joinUnlessSame(neutral.Text, m.Refusal), m.spoken()), m.reasoning(astext.Join(thoughts...))
		for _, call := range m.ToolCalls {
			neutral.Calls = append(neutral.Calls, call.neutral())
		}
	case role != chat.Tool && m.Name != "":
		// An assistant's name is not written, since its turn must render as the model generated it.
		neutral.Text = m.Name + ": " + neutral.Text
	}
	return neutral, nil
}

// spoken stands for an answer that another server gave as sound.
func (m message) spoken() string {
	if m.Audio == nil {
		return ""
	}
	return cmp.Or(m.Audio.Transcript, chat.LeftOut("audio"))
}

// reasoning takes only the first field that has any, since proxies repeat it in several.
func (m message) reasoning(inParts string) string {
	text := m.ReasoningContent
	for _, field := range []jsontext.Value{m.Reasoning, m.ReasoningText, m.Thinking, m.ReasoningDetails, m.ThinkingBlocks} {
		if text == "" && jsonvalue.Given(field) {
			text = astext.Reasoning(field)
		}
	}
	return joinUnlessSame(text, inParts)
}

// joinUnlessSame is for what a client may send both in a field and in a part.
func joinUnlessSame(a, b string) string {
	if a == b {
		return a
	}
	return astext.Join(a, b)
}
