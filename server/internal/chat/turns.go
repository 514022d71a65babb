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

// askFirst puts an empty question at the start of messages that have none there. It stays once
// the user has spoken, or that would change the start of the prompt.
func askFirst(messages []Message) []Message {
	if len(messages) > 0 && messages[0].Role == User && !strings.HasPrefix(strings.TrimSpace(messages[0].Text), resultOpening) {
		return messages
	}
	return slices.Insert(messages, 0, Message{Role: User})
}

// isPlainChat reports whether messages end in a question and have no results.
func isPlainChat(messages []Message) bool {
	return len(messages) > 0 && messages[len(messages)-1].Role == User && !slices.ContainsFunc(messages, func(m Message) bool { return m.Role == Tool })
}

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

// splitCalls gives each of a turn's calls a turn of its own, followed by its result. It takes results as placeResults leaves them.
func splitCalls(messages []Message) []Message {
	split := make([]Message, 0, len(messages))
	for len(messages) > 0 {
		turn := messages[0]
		messages = messages[1:]
		if len(turn.Calls) < 2 {
			split = append(split, turn)
			continue
		}
		for _, call := range turn.Calls {
			split = append(split, Message{Role: Assistant, Text: turn.Text, Reasoning: turn.Reasoning, Calls: []Call{call}})
			turn.Text, turn.Reasoning = "", ""
			if len(messages) > 0 && messages[0].Role == Tool {
				split, messages = append(split, messages[0]), messages[1:]
			}
		}
	}
	return split
}
