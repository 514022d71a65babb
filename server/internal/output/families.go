package output

import (
	"fmt"
	"slices"
	"strings"

	"simmer/server/internal/syntax"
)

// A family has what rendering cannot show of some models. It is known by its signs, which are all in a template's source.
type family struct {
	signs   []string
	harmony bool
	// callID is for models that dictate their ids.
	callID func(name string, index int) string
	// idPrefix stands before the name in such an id.
	idPrefix string
	// opener is a mark that the model may put before a call, though the template does not.
	opener string
	// calls is for a template that offers tools, and leaves writing their calls to the client.
	calls *syntax.Calls
}

var families = []family{
	{signs: []string{"<|channel|>", "<|message|>"}, harmony: true},
	// Kimi K2 has the tool's name only inside the id.
	{signs: []string{"<|tool_call_argument_begin|>"}, idPrefix: "functions.", callID: func(name string, index int) string { return fmt.Sprintf("functions.%s:%d", name, index) }},
	{signs: []string{"[TOOL_CALLS]"}, callID: func(_ string, index int) string { return fmt.Sprintf("call%05d", index%100_000) }},
	{signs: []string{"<|start_header_id|>", "ipython"}, opener: "<|python_tag|>"},
	{signs: []string{"<|im_start|>", "List of tools: "}, calls: &lfmCalls},
	{signs: []string{"<|start_of_role|>", "<|tool_call|>"}, calls: &graniteCalls},
	{signs: []string{"<tool_call>"}, calls: &hermesCalls},
}

func familyOf(source string) family {
	lacks := func(sign string) bool { return !strings.Contains(source, sign) }
	for _, f := range families {
		if !slices.ContainsFunc(f.signs, lacks) {
			return f
		}
	}
	return family{}
}

var (
	nameAndArguments = &syntax.Object{Keys: []string{"name", "arguments"}, NameKey: "name", ArgumentsKey: "arguments"}

	// hermesCalls also serves the models that have no calls of their own.
	hermesCalls  = syntax.Calls{Openers: []syntax.Opener{{Text: "<tool_call>\n"}}, Object: nameAndArguments, Tail: "\n</tool_call>", Next: "\n<tool_call>\n"}
	graniteCalls = syntax.Calls{Openers: []syntax.Opener{{Text: "<|tool_call|>["}}, Object: nameAndArguments, Next: ", ", Ending: "]"}
	lfmCalls     = syntax.Calls{
		Openers: []syntax.Opener{{Text: "<|tool_call_start|>["}}, Head: syntax.Name + "(", Tail: ")", Next: ", ", Ending: "]<|tool_call_end|>",
		Tagged: &syntax.Tagged{Separator: ", ", Forms: []syntax.Form{{Types: syntax.AnyType, Open: "="}}, Quote: `"`, Python: true},
	}

	// reasonings has the most usual first.
	reasonings = []syntax.Reasoning{
		{Open: "<think>", Close: "</think>", Ending: "\n</think>\n\n"},
		{Open: "[THINK]", Close: "[/THINK]"},
		{Open: "<|inner_prefix|>", Close: "<|inner_suffix|>"},
	}
)
