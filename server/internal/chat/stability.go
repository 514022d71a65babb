package chat

import (
	"slices"
	"strings"
	"time"

	"simmer/server/internal/output"
)

// Stability says whether a template keeps a prompt as the prefix of the next, in one situation.
type Stability struct {
	Situation string
	Stable    bool
	// Before and After show where the two prompts part.
	Before, After string
	// Err is set if the template refuses the situation.
	Err error
}

// CheckStability tries the template on the ways in which a conversation grows.
func (t *Template) CheckStability() []Stability {
	ask := func(text string) Message { return Message{Role: User, Text: text} }
	answer := Message{Role: Assistant, Text: "An answer.", Reasoning: "A thought before an answer."}
	call := func(id string) []Message {
		return []Message{
			{Role: Assistant, Reasoning: "A thought before a call.", Calls: []Call{{ID: id, Name: "look_up", Arguments: `{"key":"a"}`}}},
			{Role: Tool, CallID: id, Text: "A result."},
		}
	}
	tools := []Function{{Tool: output.Tool{Name: "look_up", Description: "Looks a key up", Parameters: probeTool.Parameters}}}
	opening := []Message{{Role: System, Text: "The instructions."}, ask("A question.")}
	now := time.Now()

	var found []Stability
	for _, step := range []struct {
		situation    string
		tools        []Function
		start, added []Message
		later        time.Duration
	}{
		{"a new question", nil, slices.Concat(opening, []Message{answer, ask("Another.")}), []Message{answer, ask("A third.")}, 0},
		{"a new tool result", tools, slices.Concat(opening, call("a")), call("b"), 0},
		{"a new question after tool calls", tools, slices.Concat(opening, call("a")), []Message{answer, ask("Another.")}, 0},
		{"a new conversation a day later", nil, opening, nil, 24 * time.Hour},
	} {
		before, errBefore := t.adaptAndExecute(Conversation{Messages: step.start, Tools: step.tools, NoGenerationPrompt: true}, now)
		after, err := t.adaptAndExecute(Conversation{Messages: slices.Concat(step.start, step.added), Tools: step.tools}, now.Add(step.later))
		if errBefore != nil {
			err = errBefore
		}
		result := Stability{Situation: step.situation, Err: err}
		// What closes the last message may depend on what follows, as a generation prompt does.
		last := step.start[len(step.start)-1].Text
		at := CommonPrefix([]byte(before), []byte(after))
		if result.Stable = err == nil && at >= strings.LastIndex(before, last)+len(last); !result.Stable && err == nil {
			const context = 40
			excerpt := func(text string) string {
				return strings.ToValidUTF8(text[max(0, at-context):min(len(text), at+context)], "")
			}
			result.Before, result.After = excerpt(before), excerpt(after)
		}
		found = append(found, result)
	}
	return found
}
