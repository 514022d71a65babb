package anthropic

import (
	"slices"

	"github.com/tidwall/gjson"

	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
)

// A compaction block, which Anthropic's servers write, stands for all that came before it.

const summaryHeading = "A summary of the conversation so far:\n"

// lastSummary returns the index of a compaction block, or -1.
func (c content) lastSummary() int {
	for i, b := range slices.Backward(c) {
		if b.Type == "compaction" && len(b.Content.blocks) > 0 {
			return i
		}
	}
	return -1
}

// lastCompacted returns the index of the first message that no summary stands for.
func lastCompacted(messages []message) int {
	for i, m := range slices.Backward(messages) {
		if m.Role == "assistant" && m.Content.lastSummary() >= 0 {
			return i
		}
	}
	return 0
}

// addSummary returns how many blocks it has dealt with.
func (h *history) addSummary(blocks content) (int, error) {
	at := blocks.lastSummary()
	if at < 0 {
		return 0, nil
	}
	if gjson.GetBytes(blocks[at].Others, "tool_changes.0").Exists() {
		return 0, inBlock(at, fault.Invalid("tool_changes is not supported: list the tools in the request"))
	}
	summary, err := blocks[at].Content.blocks.onlyText("content")
	if err != nil {
		return 0, inBlock(at, err)
	}
	h.push(chat.Message{Role: chat.User, Text: summaryHeading + summary})
	return at + 1, nil
}
