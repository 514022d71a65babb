package chat

// Most templates print no ids, so a model knows the call that a result answers only by its place.

import (
	"slices"
	"strconv"
	"strings"
)

// noResult holds the place of a missing result, so that those after it stay with their own calls.
const noResult = "[this call has no result]"

// placeResults gives every call an id of its own, and puts the results of each turn right after it, in the order of its calls.
// A result never moves past an assistant's turn, since the prompt of that turn has been seen.
// It takes messages whose assistant's turns are merged, and changes their calls.
func placeResults(messages []Message) []Message {
	placed := make([]Message, 0, len(messages))
	// earlier has the latest call of the turns before for each of the client's ids.
	earlier, taken := map[string]Call{}, map[string]bool{"": true}
	for len(messages) > 0 {
		var calls []Call
		if messages[0].Role == Assistant {
			calls, placed, messages = messages[0].Calls, append(placed, messages[0]), messages[1:]
		}
		n := slices.IndexFunc(messages, func(m Message) bool { return m.Role == Assistant })
		if n < 0 {
			n = len(messages)
		}
		results := matchResults(calls, messages[:n], earlier)
		for i, call := range calls {
			if call.ID != "" {
				earlier[call.ID] = call
			}
			for number := len(taken); taken[calls[i].ID]; number++ {
				calls[i].ID = "call_" + strconv.Itoa(number)
			}
			if taken[calls[i].ID] = true; i < len(results) {
				placed = append(placed, Message{Role: Tool, Text: results[i], CallID: calls[i].ID})
			}
		}
		for _, m := range messages[:n] {
			switch {
			case m.Role != Tool:
				placed = append(placed, m)
			case len(results) == 0:
				// Templates refuse or drop a result that follows no call.
				placed = append(placed, Message{Role: User, Text: ResultText(lateLabel(m, earlier) + m.Text)})
			}
		}
		messages = messages[n:]
	}
	return placed
}

// matchResults returns the text that answers each call, up to the last that has one.
func matchResults(calls []Call, following []Message, earlier map[string]Call) []string {
	if len(calls) == 0 {
		return nil
	}
	answers, places := make([][]string, len(calls)), make(map[string][]int, len(calls))
	for i, call := range calls {
		places[call.ID] = append(places[call.ID], i)
	}
	var unmatched []Message
	for _, m := range following {
		if m.Role != Tool {
			continue
		}
		waiting := places[m.CallID]
		if len(waiting) == 0 {
			unmatched = append(unmatched, m)
			continue
		}
		// Calls that share an id are answered in turn, and the last gets what is left over.
		if answers[waiting[0]] = append(answers[waiting[0]], m.Text); len(waiting) > 1 {
			places[m.CallID] = waiting[1:]
		}
	}
	var others []string
	open := 0
	for _, m := range unmatched {
		for open < len(answers) && answers[open] != nil {
			open++
		}
		switch label := lateLabel(m, earlier); {
		case label != "":
			others = append(others, label+m.Text)
		case open < len(answers):
			answers[open] = []string{m.Text}
		default:
			others = append(others, "[a further result, for none of these calls]\n"+m.Text)
		}
	}
	for len(answers) > 0 && answers[len(answers)-1] == nil {
		answers = answers[:len(answers)-1]
	}
	texts := make([]string, max(len(answers), min(1, len(others))))
	for i := range texts {
		if texts[i] = noResult; i < len(answers) && answers[i] != nil {
			texts[i] = joinTexts(answers[i]...)
		}
	}
	// These join the last result, since a user's turn would make templates drop the reasoning before it.
	if others != nil {
		texts[len(texts)-1] = joinTexts(texts[len(texts)-1], joinTexts(others...))
	}
	return texts
}

// lateLabel is the line that names the call of an earlier turn which a result answers, or empty.
func lateLabel(result Message, earlier map[string]Call) string {
	call, known := earlier[result.CallID]
	if !known {
		return ""
	}
	// Quoting all of a call for each result would let a short request grow into a huge prompt.
	excerpt := func(text string) string {
		const longest = 120
		if len(text) <= longest {
			return text
		}
		return strings.ToValidUTF8(text[:longest], "") + "..."
	}
	return "[a result of the earlier call " + excerpt(call.Name) + " " + excerpt(call.Arguments) + "]\n"
}

const resultOpening = "<tool_response>"

// ResultText is a result as a user's message has it.
func ResultText(text string) string { return resultOpening + "\n" + text + "\n</tool_response>" }

func resultsAsUserText(messages []Message) []Message {
	converted := make([]Message, 0, len(messages))
	for len(messages) > 0 {
		m, n := messages[0], runOf(messages, Tool)
		if n > 0 {
			texts := make([]string, n)
			for i, result := range messages[:n] {
				texts[i] = ResultText(result.Text)
			}
			m = Message{Role: User, Text: strings.Join(texts, "\n")}
		}
		converted, messages = append(converted, m), messages[max(1, n):]
	}
	return converted
}
