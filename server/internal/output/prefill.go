package output

import "strings"

// Resume returns a PromptTail for a prompt that ends amid reasoning or amid the answer, however long ago either began.
// lead is what the Grammar for that tail expects before the answer's text.
func (f *Format) Resume(inReasoning bool) (tail, lead string) {
	switch {
	case inReasoning:
		return f.reply.Reasoning.Open + resumed, ""
	case f.harmony:
		lead = harmonyChannel + "final" + harmonyMessage
	}
	return f.reply.Reasoning.Close + resumed, lead
}

// OpenReasoning returns the text that opens reasoning after promptTail, which is none if that has opened it.
func (f *Format) OpenReasoning(promptTail string) string {
	switch {
	case f.stateAfter(promptTail) == reasoningOpen:
		return ""
	case strings.HasPrefix(f.reply.Reasoning.Ending, "\n"):
		return f.reply.Reasoning.Open + "\n"
	}
	return f.reply.Reasoning.Open
}

// UnfinishedReasoning reports whether a text opens reasoning and does not close it, and returns what follows the tag.
func (f *Format) UnfinishedReasoning(text string) (string, bool) {
	rest, opens := strings.CutPrefix(strings.TrimLeft(text, whiteSpace), f.reply.Reasoning.Open)
	return rest, opens && !strings.Contains(rest, f.reply.Reasoning.Close)
}
