package chat

import (
	"slices"
	"strings"
)

// remindersAsSystem keeps what an agent adds to tool results from opening a user turn,
// which would make templates drop the reasoning before it.
func remindersAsSystem(messages []Message) []Message {
	kept := make([]Message, 0, len(messages))
	afterResults := false
	for _, m := range messages {
		if afterResults && m.Role == User && onlyReminders(m.Text) {
			if m.Role = System; strings.TrimSpace(m.Text) == "" {
				continue
			}
		}
		kept, afterResults = append(kept, m), m.Role == Tool || m.Role == System && afterResults
	}
	return kept
}

func onlyReminders(text string) bool {
	for text = strings.TrimSpace(text); text != ""; {
		_, rest, closed := strings.Cut(text, "</system-reminder>")
		if !closed || !strings.HasPrefix(text, "<system-reminder>") {
			return false
		}
		text = strings.TrimSpace(rest)
	}
	return true
}

// placeResults keeps a turn's results together, and makes user text of one that follows no call, which templates refuse or drop.
func placeResults(messages []Message) []Message {
	placed := make([]Message, 0, len(messages))
	// next is where a result goes, or -1 if none is awaited.
	next := -1
	for _, m := range messages {
		if m.Role == Tool && next >= 0 {
			placed, next = slices.Insert(placed, next, m), next+1
			continue
		}
		if m.Role == Tool {
			m = Message{Role: User, Text: resultText(m)}
		}
		placed = append(placed, m)
		switch {
		case len(m.Calls) > 0, m.Role == Assistant && next == len(placed)-1 && placed[next-1].Role == Assistant:
			next = len(placed)
		case m.Role != System:
			next = -1
		}
	}
	return placed
}

func resultText(m Message) string { return "<tool_response>\n" + m.Text + "\n</tool_response>" }

// answerBeforeQuestions puts an empty answer before a user who interrupts a run of calls.
func answerBeforeQuestions(messages []Message) []Message {
	answered := make([]Message, 0, len(messages))
	for i, m := range messages {
		if m.Role == User && i > 0 && (messages[i-1].Role == Tool || len(messages[i-1].Calls) > 0) {
			answered = append(answered, Message{Role: Assistant})
		}
		answered = append(answered, m)
	}
	return answered
}

// placeLaterSystem leaves system messages where they are, as hoisting one would break the prefix.
func placeLaterSystem(messages []Message, templateCan bool) []Message {
	if templateCan {
		return messages
	}
	placed := make([]Message, 0, len(messages))
	for len(messages) > 0 {
		m, n := messages[0], 1
		switch m.Role {
		case System:
			m = Message{Role: User, Text: m.Text}
		case Tool:
			// A new user turn would make the template drop the reasoning before it.
			n += runOf(messages[1:], System)
			m.Text = merge(messages[:n]).Text
		}
		placed, messages = append(placed, m), messages[n:]
	}
	return placed
}

// runOf counts the leading messages from a role.
func runOf(messages []Message, role Role) (n int) {
	for n < len(messages) && messages[n].Role == role {
		n++
	}
	return n
}

// merge adds the later messages to the first, all at once: one by one would be quadratic.
func merge(run []Message) Message {
	if len(run) == 1 {
		return run[0]
	}
	var texts, reasonings []string
	turn := run[0]
	turn.Calls = nil
	for _, m := range run {
		texts, reasonings, turn.Calls = append(texts, m.Text), append(reasonings, m.Reasoning), append(turn.Calls, m.Calls...)
	}
	turn.Text, turn.Reasoning = joinTexts(texts...), joinTexts(reasonings...)
	return turn
}

// mergeTurns makes one message of each run from a role.
func mergeTurns(messages []Message, role Role) []Message {
	merged := make([]Message, 0, len(messages))
	for len(messages) > 0 {
		n := max(1, runOf(messages, role))
		merged, messages = append(merged, merge(messages[:n])), messages[n:]
	}
	return merged
}

// splitCalls gives each of a turn's calls a turn of its own, followed by its result.
func splitCalls(messages []Message) []Message {
	split := make([]Message, 0, len(messages))
	for len(messages) > 0 {
		turn := messages[0]
		messages = messages[1:]
		if len(turn.Calls) < 2 {
			split = append(split, turn)
			continue
		}
		n := runOf(messages, Tool)
		results := slices.Clone(messages[:n])
		for _, call := range turn.Calls {
			split = append(split, Message{Role: Assistant, Text: turn.Text, Reasoning: turn.Reasoning, Calls: []Call{call}})
			turn.Text, turn.Reasoning = "", ""
			if at := slices.IndexFunc(results, func(result Message) bool { return result.CallID == call.ID }); at >= 0 {
				split, results = append(split, results[at]), slices.Delete(results, at, at+1)
			}
		}
		split, messages = append(split, results...), messages[n:]
	}
	return split
}

func splitTextFromCalls(messages []Message) []Message {
	split := make([]Message, 0, len(messages))
	for _, m := range messages {
		if m.Text != "" && len(m.Calls) > 0 {
			split, m = append(split, Message{Role: Assistant, Text: m.Text, Reasoning: m.Reasoning}), Message{Role: Assistant, Calls: m.Calls}
		}
		split = append(split, m)
	}
	return split
}

func resultsAsUserText(messages []Message) []Message {
	converted := make([]Message, 0, len(messages))
	for len(messages) > 0 {
		m, n := messages[0], runOf(messages, Tool)
		if n > 0 {
			texts := make([]string, n)
			for i, result := range messages[:n] {
				texts[i] = resultText(result)
			}
			m = Message{Role: User, Text: strings.Join(texts, "\n")}
		}
		converted, messages = append(converted, m), messages[max(1, n):]
	}
	return converted
}
