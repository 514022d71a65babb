package output

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"simmer/server/internal/syntax"
)

// A fixture stands for the template of a family. Its calls are open, each call with between after all but the last, and end.
type fixture struct {
	// signs are what the template's source would have.
	signs                string
	think, thought       string
	textOpen             string
	open, between, end   string
	call                 func(c syntax.Call, index int) string
	textAfterCalls, only bool
	dropsReasoning       bool
}

func (x fixture) learn() *Format {
	const header = "<|im_end|>\n<|im_start|>assistant\n"
	x.think, x.thought = cmp.Or(x.think, "<think>\n"), cmp.Or(x.thought, "\n</think>\n\n")
	return Learn(x.signs, syntax.Template{
		Prompt: func(bool) string { return header },
		Turn: func(turn syntax.Turn) string {
			var reasoning, text, calls string
			if turn.Reasoning != "" && !x.dropsReasoning {
				reasoning = x.think + turn.Reasoning + x.thought
			}
			if turn.Text != "" {
				text = x.textOpen + turn.Text
			}
			var written []string
			for i, call := range turn.Calls {
				if x.call != nil && (i == 0 || !x.only) {
					written = append(written, x.call(call, i))
				}
			}
			if len(written) > 0 {
				calls = x.open + strings.Join(written, x.between) + x.end
			}
			if x.textAfterCalls {
				text, calls = calls, text
			}
			return header + reasoning + text + calls + "<|im_end|>\n"
		},
	})
}

// plainly writes a call by a form with NAME, ID, INDEX and ARGS in it. arguments is nil for JSON.
func plainly(form string, arguments func(gjson.Result) string) func(syntax.Call, int) string {
	return func(c syntax.Call, index int) string {
		if arguments != nil {
			c.Arguments = arguments(gjson.Parse(c.Arguments))
		}
		return strings.NewReplacer("NAME", c.Name, "{ID}", c.ID, "INDEX", strconv.Itoa(index), "{ARGS}", c.Arguments).Replace(form)
	}
}

// tags writes each argument by a form with its key, its value, and whether that is a string.
func tags(form string) func(gjson.Result) string {
	return func(arguments gjson.Result) string {
		return joinMembers(arguments, "", func(key string, value gjson.Result) string {
			text := value.Raw
			if value.Type == gjson.String {
				text = value.Str
			}
			return fmt.Sprintf(form+"%.0[3]s", key, text, strconv.FormatBool(value.Type == gjson.String))
		})
	}
}

func nestedTags(container gjson.Result) string {
	return joinMembers(container, "", func(key string, value gjson.Result) string {
		text := value.String()
		if value.Type == gjson.JSON {
			text = nestedTags(value)
		}
		return fmt.Sprintf("<|n|><%s>%s<|n|></%[1]s>", cmp.Or(key, "item"), text)
	})
}

var (
	generic = fixture{dropsReasoning: true}.learn()
	hermes  = fixture{between: "\n", call: plainly("<tool_call>\n{\"name\": \"NAME\", \"arguments\": {ARGS}}\n</tool_call>", nil)}.learn()
	// This template opens only the first call of a turn.
	hermes2Pro = fixture{open: "<tool_call>\n", between: " ", call: plainly("{\"arguments\": {ARGS}, \"name\": \"NAME\"}\n</tool_call>", nil)}.learn()
	llama3     = fixture{signs: "<|start_header_id|>ipython", only: true, call: plainly(`{"name": "NAME", "parameters": {ARGS}}`, nil)}.learn()
	qwenXML    = fixture{between: "\n", call: plainly("<tool_call>\n<function=NAME>\n{ARGS}</function>\n</tool_call>", tags("<parameter=%s>\n%s\n</parameter>\n"))}.learn()
	glm        = fixture{think: "<think>", thought: "</think>", call: plainly("<tool_call>NAME{ARGS}</tool_call>", tags("<arg_key>%s</arg_key><arg_value>%s</arg_value>"))}.learn()
	typedTags  = fixture{
		textOpen: "<|say|>", open: "<calls>\n", end: "</calls>",
		call: plainly("<invoke name=\"NAME\" n=\"INDEX\">\n{ARGS}</invoke>\n", tags("<value name=\"%[1]s\" string=\"%[3]s\">%[2]s</value>\n")),
	}.learn()
	nested       = fixture{open: "<|n|><calls>", end: "<|n|></calls>", call: plainly(`<|n|><invoke name="NAME">{ARGS}<|n|></invoke>`, nestedTags)}.learn()
	mistralArray = fixture{signs: "[TOOL_CALLS]", open: "[TOOL_CALLS][", between: ", ", end: "]", call: plainly(`{"name": "NAME", "arguments": {ARGS}, "id": "{ID}"}`, nil)}.learn()
	mistralArgs  = fixture{signs: "[TOOL_CALLS]", think: "[THINK]", thought: "[/THINK]", call: plainly("[TOOL_CALLS]NAME[ARGS]{ARGS}", nil)}.learn()
	deepSeek     = fixture{
		open: "<｜tool▁calls▁begin｜>", between: "\n", end: "<｜tool▁calls▁end｜>",
		call: plainly("<｜tool▁call▁begin｜>function<｜tool▁sep｜>NAME\n```json\n{ARGS}\n```<｜tool▁call▁end｜>", nil),
	}.learn()
	deepSeek31 = fixture{
		open: "<｜tool▁calls▁begin｜>", end: "<｜tool▁calls▁end｜>", call: plainly("<｜tool▁call▁begin｜>NAME<｜tool▁sep｜>{ARGS}<｜tool▁call▁end｜>", nil),
	}.learn()
	kimi = fixture{
		signs: "<|tool_call_argument_begin|>", open: "<|tool_calls_section_begin|>", end: "<|tool_calls_section_end|>",
		call: plainly("<|tool_call_begin|>{ID}<|tool_call_argument_begin|>{ARGS}<|tool_call_end|>", nil),
	}.learn()
	gemma4 = fixture{
		think: "<|channel>thought\n", thought: "\n<channel|>", textAfterCalls: true,
		call: plainly("<|tool_call>call:NAME{ARGS}<tool_call|>", func(arguments gjson.Result) string { return writeLiteral(`<|"|>`, arguments) }),
	}.learn()
	lfm = fixture{open: "<|tool_call_start|>[", between: ", ", end: "]<|tool_call_end|>", call: plainly("NAME({ARGS})", func(arguments gjson.Result) string {
		return joinMembers(arguments, ", ", func(key string, value gjson.Result) string { return key + "=" + writeLiteral(`"`, value) })
	})}.learn()
	harmony = newHarmony()

	formatNames = map[*Format]string{
		hermes: "hermes", hermes2Pro: "hermes-2-pro", llama3: "llama-3", qwenXML: "qwen-xml", glm: "glm", typedTags: "typed", nested: "nested",
		mistralArray: "mistral-array", mistralArgs: "mistral-args", deepSeek: "deepseek", deepSeek31: "deepseek-v3.1", kimi: "kimi",
		gemma4: "gemma-4", lfm: "lfm", harmony: "harmony",
	}
)

func everyFormat() []*Format {
	return []*Format{hermes, hermes2Pro, llama3, qwenXML, glm, typedTags, nested, mistralArray, mistralArgs, deepSeek, deepSeek31, kimi, gemma4, lfm, harmony}
}
