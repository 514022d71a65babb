package chat

import (
	"strconv"
	"strings"

	"simmer/llama"
	"simmer/server/internal/output"
	"simmer/server/internal/syntax"
)

// learnFormat finds how the model writes reasoning and calls. Where that is not as the template does, adapt writes them.
func (t *Template) learnFormat() {
	tool := probeTool
	tool.Name = syntax.ProbeTool
	now := t.now()
	render := func(c Conversation) string {
		c.Tools = []Function{tool}
		text, _ := t.execute(c, t.abilities, now)
		_, text, _ = strings.Cut(text, probeUser.Text)
		return text
	}
	t.format = output.Learn(t.source, syntax.Template{
		Prompt: func(thinking bool) string {
			return render(Conversation{Messages: []Message{probeUser}, Variables: []byte(`{"enable_thinking":` + strconv.FormatBool(thinking) + `}`)})
		},
		Turn: func(turn syntax.Turn) string {
			reply := Message{Role: Assistant, Text: turn.Text, Reasoning: turn.Reasoning}
			for _, call := range turn.Calls {
				reply.Calls = append(reply.Calls, Call{ID: call.ID, Name: call.Name, Arguments: objectArguments(call.Arguments)})
			}
			return render(Conversation{Messages: []Message{probeUser, reply}, NoGenerationPrompt: true, Variables: []byte(`{"enable_thinking":true}`)})
		},
		Stops: stopSpellings(t.vocab),
	})
	origin := t.format.Origin()
	t.abilities.calls = t.abilities.calls && origin.Learned
	// The template's own instructions would ask for calls that cannot be read.
	t.abilities.tools = t.abilities.tools && origin.Native
}

func stopSpellings(vocab *llama.Vocab) (stops []string) {
	if vocab == nil {
		return nil
	}
	for token := range llama.Token(vocab.Size()) {
		if vocab.EndsGeneration(token) && vocab.Piece(token) != "" {
			stops = append(stops, vocab.Piece(token))
		}
	}
	return stops
}
