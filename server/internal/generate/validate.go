package generate

// A grammar cannot enforce every schema, and a stop string can end a reply inside its value. So a reply that would
// count as a success is validated first. One that a limit cut off is not: its client is told that it is not whole.

import (
	"slices"
	"strings"

	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/grammar"
	"simmer/server/internal/jsonvalue"
	"simmer/server/internal/output"
)

// schemaCheck holds one reply to its response schema.
type schemaCheck struct {
	// validator is nil without a schema, and then every reply passes.
	validator *grammar.Validator
	vocab     *llama.Vocab
	// written is the reply before it is parsed.
	written strings.Builder
}

// recording returns an emit that also keeps the text of each token.
func (c *schemaCheck) recording(emit func(Event) error) func(Event) error {
	if c.validator == nil {
		return emit
	}
	return func(event Event) error {
		if event.Kind == Generated {
			text := event.Text
			if c.vocab.EndsGeneration(event.Token) {
				text = strings.TrimSuffix(text, c.vocab.Piece(event.Token)) // as --special spells it
			}
			c.written.WriteString(text)
		}
		return emit(event)
	}
}

func (c *schemaCheck) checkCompletion(s Summary) error { return c.check(c.written.String(), s) }

// checkAnswer parses the reply anew, since the client may have asked for reasoning or calls to stay in the text.
func (c *schemaCheck) checkAnswer(template *chat.Template, conversation chat.Conversation, prompt chat.Prompt, s Summary) error {
	if c.validator == nil {
		return nil
	}
	tools, _ := template.Callable(conversation)
	parser := template.Format().NewParser(output.Options{PromptTail: prompt.Tail, Tools: tools})
	parts := slices.Clone(parser.Push(c.written.String()))
	var answer strings.Builder
	answer.WriteString(s.Prefill.Text)
	for _, part := range append(parts, parser.Finish(s.Stop == StopString || s.Stop == StopLimit)...) {
		switch part.Kind {
		case output.CallStart:
			return nil // a call takes the answer's place
		case output.Text:
			answer.WriteString(part.Text)
		}
	}
	return c.check(answer.String(), s)
}

func (c *schemaCheck) check(answer string, s Summary) error {
	if c.validator == nil || s.Stop == StopLimit {
		return nil
	}
	switch err := c.validator.Validate(answer); {
	case err == nil:
		return nil
	case s.Stop == StopString:
		return fault.Invalid("the stop string %q ended the reply before it satisfied the JSON schema: %v", s.StopString, err)
	default:
		return fault.Invalid("the model's reply does not satisfy the JSON schema: %v", err)
	}
}

// checkingStrictCalls returns an emit that fails in place of ending a call that breaks a strict tool's schema.
// A schema is compiled only once its tool is called, since agents send many tools with every request.
func checkingStrictCalls(tools []chat.Function, strict map[string]bool, emit func(Event) error) func(Event) error {
	return func(event Event) error {
		if name := event.Call.Name; event.Kind == CallEnd && strict[name] {
			at := slices.IndexFunc(tools, func(f chat.Function) bool { return f.Name == name })
			if at >= 0 && jsonvalue.Given(tools[at].Parameters) {
				validator, err := grammar.NewValidator(tools[at].Parameters)
				if err != nil {
					return fault.Invalid("the schema of the strict tool %s cannot be used: %v", name, err)
				}
				if err := validator.Validate(event.Call.Arguments); err != nil {
					return fault.Invalid("the model's call of the strict tool %s does not satisfy its schema: %v", name, err)
				}
			}
		}
		return emit(event)
	}
}
