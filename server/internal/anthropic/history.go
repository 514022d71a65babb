package anthropic

import (
	"slices"
	"strings"

	"simmer/server/internal/chat"
	"simmer/server/internal/wire"
)

type message struct {
	Role    string  `json:"role"`
	Content content `json:"content"`
	// OutputConfig is a system message's, and replaces the request's.
	OutputConfig struct {
		Effort string `json:"effort"`
	} `json:"output_config"`
}

// history turns messages into neutral ones. It looks only backwards, so a longer conversation keeps the prefix of a shorter one.
type history struct {
	tools    *chat.Toolbox
	messages []chat.Message
}

// add returns errors that begin with the name of the field at fault.
func (h *history) add(m message) error {
	var err error
	switch m.Role {
	case "system":
		err = h.addSystem(m.Content)
	case "user":
		err = h.addUser(m.Content)
	case "assistant":
		err = h.addAssistant(m.Content)
	default:
		return wire.Invalid("role must be user, assistant or system, not %q", m.Role)
	}
	if err != nil {
		return wire.Invalid("content%v", err)
	}
	return nil
}

func (h *history) push(m chat.Message) { h.messages = append(h.messages, m) }

// inBlock returns an error that continues the name of a content field.
func inBlock(index int, err error) error { return wire.Invalid("[%d].%v", index, err) }

// billingHeader opens a line of Claude Code's that differs between conversations.
const billingHeader = "x-anthropic-billing-header:"

func (h *history) addSystem(blocks content) error {
	var texts []string
	for i, b := range blocks {
		text, err := b.text()
		if err != nil {
			return inBlock(i, err)
		}
		if strings.HasPrefix(text, billingHeader) {
			// A proxy may have joined the rest of the prompt to it.
			_, text, _ = strings.Cut(text, "\n")
			if text = strings.TrimLeft(text, "\n"); text == "" {
				continue
			}
		}
		texts = append(texts, text)
	}
	if len(texts) > 0 {
		h.push(chat.Message{Role: chat.System, Text: join(texts)})
	}
	return nil
}

func (h *history) addUser(blocks content) error {
	if blocks == nil {
		return wire.Invalid(" is required")
	}
	turn := chat.Message{Role: chat.User}
	var texts []string
	for i, b := range blocks {
		if b.Type == "tool_result" {
			result, err := h.result(b)
			if err != nil {
				return inBlock(i, err)
			}
			h.push(result)
			continue
		}
		text, err := b.part(&turn)
		if err != nil {
			return inBlock(i, err)
		}
		texts = append(texts, text)
	}
	if len(texts) > 0 || len(blocks) == 0 {
		turn.Text = join(texts)
		h.push(turn)
	}
	return nil
}

func (h *history) result(result block) (chat.Message, error) {
	m := chat.Message{Role: chat.Tool, CallID: result.ToolUseID}
	if result.Content.isObject {
		return m, wire.Invalid("content %v", contentForms)
	}
	texts := make([]string, len(result.Content.blocks))
	for i, b := range result.Content.blocks {
		var err error
		switch b.Type {
		case "":
			return m, wire.Invalid("content[%d].type is required", i)
		case "tool_reference":
			texts[i] = h.tools.Announce(b.ToolName)
		default:
			// An agent cannot take a result back, so refusing this one would refuse every later request too.
			if texts[i], err = b.part(&m); err != nil {
				texts[i] = chat.LeftOut(b.Type)
			}
		}
	}
	m.Text = join(texts)
	// Templates have no field for a failure.
	if (result.IsError || result.Status == "failed") && !strings.HasPrefix(m.Text, "Error") {
		m.Text = strings.TrimSuffix("Error: "+m.Text, " ")
	}
	return m, nil
}

func (h *history) addAssistant(blocks content) error {
	turn := chat.Message{Role: chat.Assistant}
	var texts, thoughts []string
	for i, b := range blocks {
		switch {
		case b.Type == "thinking":
			thoughts = append(thoughts, b.Thinking)
		case b.Type == "tool_use":
			turn.Calls = append(turn.Calls, chat.Call{ID: b.ID, Name: b.Name, Arguments: string(b.Input)})
		case !isServersOwn(b.Type):
			text, err := b.text()
			if err != nil {
				return inBlock(i, err)
			}
			texts = append(texts, text)
		}
	}
	// Empty blocks are those that kept a stream alive, and must leave no separator.
	turn.Text, turn.Reasoning = joinNonEmpty(texts...), joinNonEmpty(thoughts...)
	h.push(turn)
	return nil
}

var serversOwn = []string{"redacted_thinking", "server_tool_use", "mcp_tool_use", "mcp_tool_listing", "container_upload", "fallback"}

// isServersOwn reports whether a type of block means something only to the server that wrote it.
func isServersOwn(blockType string) bool {
	return slices.Contains(serversOwn, blockType) || strings.HasSuffix(blockType, "_tool_result")
}
