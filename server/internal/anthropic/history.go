package anthropic

import (
	"slices"
	"strings"

	"simmer/server/internal/astext"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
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
	toolsets members
	messages []chat.Message
	// announced has the names in tool_reference blocks.
	announced map[string]bool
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
		return fault.Invalid("role must be user, assistant or system, not %q", m.Role)
	}
	if err != nil {
		return fault.Invalid("content%v", err)
	}
	return nil
}

func (h *history) push(m chat.Message) { h.messages = append(h.messages, m) }

// inBlock returns an error that continues the name of a content field.
func inBlock(index int, err error) error { return fault.Invalid("[%d].%v", index, err) }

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
		return fault.Invalid(" is required")
	}
	turn := chat.Message{Role: chat.User}
	var texts []string
	for i, b := range blocks {
		switch {
		case b.Type == "tool_result":
			result, err := h.result(b)
			if err != nil {
				return inBlock(i, err)
			}
			h.push(result)
		case isHosted(b.Type):
			texts = append(texts, astext.JSON(b))
		default:
			text, err := b.part(&turn)
			if err != nil {
				return inBlock(i, err)
			}
			texts = append(texts, text)
		}
	}
	if len(texts) > 0 || len(blocks) == 0 {
		turn.Text = join(texts)
		h.push(turn)
	}
	return nil
}

func (h *history) result(result block) (chat.Message, error) {
	m := chat.Message{Role: chat.Tool, CallID: result.ToolUseID}
	if result.Content.object != nil {
		return m, fault.Invalid("content %v", contentForms)
	}
	texts := make([]string, len(result.Content.blocks))
	for i, b := range result.Content.blocks {
		switch b.Type {
		case "":
			return m, fault.Invalid("content[%d].type is required", i)
		case "tool_reference":
			texts[i] = h.announce(b.ToolName)
		default:
			texts[i] = b.partOrNote(&m)
		}
	}
	m.Text = join(texts)
	// Templates have no field for a failure.
	if (result.IsError || result.Status == "failed") && !strings.HasPrefix(m.Text, "Error") {
		m.Text = strings.TrimSuffix("Error: "+m.Text, " ")
	}
	if result.Status == "running" {
		m.Text = astext.Join(m.Text, "The call is still running.")
	}
	return m, nil
}

func (h *history) announce(name string) string {
	if flatNames := h.toolsets[name]; flatNames != nil && h.announced[name] {
		return "The " + name + " tools are described above."
	}
	h.announced[name] = true
	var texts []string
	for _, flatName := range h.toolsets.of(name) {
		texts = append(texts, h.tools.Announce(flatName))
	}
	return join(texts)
}

func (h *history) addAssistant(blocks content) error {
	start := len(h.messages)
	skipped, err := h.addSummary(blocks)
	if err != nil {
		return err
	}
	turn := chat.Message{Role: chat.Assistant}
	var texts, thoughts []string
	endTurn := func() {
		// Empty blocks are those that kept a stream alive, and must leave no separator.
		turn.Text, turn.Reasoning = astext.Join(texts...), astext.Join(thoughts...)
		if turn.Text != "" || turn.Reasoning != "" || len(turn.Calls) > 0 {
			h.push(turn)
		}
		turn, texts, thoughts = chat.Message{Role: chat.Assistant}, nil, nil
	}
	for i, b := range blocks[skipped:] {
		switch {
		case b.Type == "":
			return inBlock(skipped+i, unsupported("type", ""))
		case astext.IsReasoning(b.Type):
			thoughts = append(thoughts, astext.Reasoning(b))
		case b.Type == "tool_use":
			turn.Calls = append(turn.Calls, chat.Call{ID: b.ID, Name: toolID{b.Toolset, b.Name}.flatName(), Arguments: string(b.Input)})
		case isHosted(b.Type):
			endTurn()
			h.messages = astext.AppendHosted(h.messages, astext.JSON(b))
		case b.Type != "fallback" && b.Type != "compaction": // which only name a model, or record a failure to summarize
			texts = append(texts, b.partOrNote(&turn))
		}
	}
	if endTurn(); len(h.messages) == start {
		h.push(turn)
	}
	return nil
}

var hostedBlocks = []string{"server_tool_use", "mcp_tool_use", "mcp_tool_listing"}

// isHosted reports whether a type of block is the call or the result of a tool that ran on another server.
func isHosted(blockType string) bool {
	return slices.Contains(hostedBlocks, blockType) || strings.HasSuffix(blockType, "_tool_result")
}
