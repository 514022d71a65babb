package slots_test

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

type object = testkit.Object

// agent is a coding agent's conversation, in no protocol: 20 tools, and steps that read or edit this project's code.
type agent struct {
	system string
	steps  []step
	// unread is the code that no step has used yet.
	unread string
}

// step is a call and its result. The first of each task follows the answer to the last task, and a question.
type step struct {
	answer, question, reasoning string
	id, tool, arguments, result string
}

const agentTools, stepsPerTask = 20, 40

func newAgent(b *testing.B) *agent {
	files, err := filepath.Glob(testkit.Path(b, "server") + "/internal/*/*.go")
	require.NoError(b, err)
	var code strings.Builder
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(b, err)
		code.Write(data)
	}
	// Without the spellings of special tokens, the engine's own tokenizing of a rendering gives the right tokens.
	a := &agent{unread: strings.ReplaceAll(strings.Repeat(code.String(), 2), "<", "‹")}
	a.system = a.take(12_000)
	return a
}

// take returns whole lines of at least so many bytes.
func (a *agent) take(bytes int) string {
	end := bytes + strings.IndexByte(a.unread[bytes:], '\n')
	text := strings.TrimSpace(a.unread[:end])
	a.unread = a.unread[end:]
	return text
}

func (a *agent) addStep() {
	n := len(a.steps)
	s := step{reasoning: a.take(200), id: fmt.Sprintf("call_%d", n), tool: fmt.Sprintf("tool_%d", n%agentTools)}
	if n%stepsPerTask == 0 {
		if s.question = a.take(300); n > 0 {
			s.answer = a.take(500)
		}
	}
	arguments := object{"path": fmt.Sprintf("src/file_%d.go", n)}
	if n%3 == 2 {
		arguments["old"], arguments["new"], s.result = a.take(400), a.take(600), "The file was edited."
	} else {
		s.result = a.take(3600)
	}
	s.arguments = string(encode(arguments))
	a.steps = append(a.steps, s)
}

func encode(value any) []byte {
	encoded, _ := json.Marshal(value, json.Deterministic(true))
	return encoded
}

// tools returns each tool as wrap puts it.
func (a *agent) tools(wrap func(name, description string, schema object) object) (tools []object) {
	for i := range agentTools {
		text := object{"type": "string", "description": strings.ToValidUTF8(a.system[100*i:][:80], "")}
		description := strings.ToValidUTF8(a.system[400*i:][:800], "")
		tools = append(tools, wrap(fmt.Sprintf("tool_%d", i), description, object{
			"type": "object", "required": []string{"path"},
			"properties": object{"path": text, "old": text, "new": text, "limit": object{"type": "integer", "description": "Lines"}},
		}))
	}
	return tools
}

// protocol is a route, the request that it takes, and the fields of its reply that add up to the prompt's size.
type protocol struct {
	name, route string
	request     func(*agent) object
	usage       []string
}

var protocols = []protocol{
	{"chat", "/v1/chat/completions", (*agent).chat, []string{"prompt_tokens"}},
	{"messages", "/v1/messages", (*agent).messages, []string{"input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"}},
	{"responses", "/v1/responses", (*agent).responses, []string{"input_tokens"}},
}

// opening returns the messages that open a task, which look the same in all protocols.
func (s step) opening() (messages []object) {
	if s.answer != "" {
		messages = append(messages, testkit.Message("assistant", s.answer))
	}
	if s.question != "" {
		messages = append(messages, testkit.Message("user", s.question))
	}
	return messages
}

func (a *agent) chat() object {
	messages := []object{testkit.Message("system", a.system)}
	for _, s := range a.steps {
		call := object{"id": s.id, "type": "function", "function": object{"name": s.tool, "arguments": s.arguments}}
		messages = append(append(messages, s.opening()...),
			object{"role": "assistant", "reasoning_content": s.reasoning, "tool_calls": []object{call}},
			object{"role": "tool", "tool_call_id": s.id, "content": s.result})
	}
	return object{"messages": messages, "max_tokens": 1, "temperature": 0, "tools": a.tools(func(name, description string, schema object) object {
		return object{"type": "function", "function": object{"name": name, "description": description, "parameters": schema}}
	})}
}

func (a *agent) messages() object {
	var messages []object
	for _, s := range a.steps {
		messages = append(append(messages, s.opening()...),
			object{"role": "assistant", "content": []object{
				{"type": "thinking", "thinking": s.reasoning}, {"type": "tool_use", "id": s.id, "name": s.tool, "input": jsontext.Value(s.arguments)},
			}},
			object{"role": "user", "content": []object{{"type": "tool_result", "tool_use_id": s.id, "content": s.result}}})
	}
	return object{"system": a.system, "messages": messages, "max_tokens": 1, "temperature": 0, "tools": a.tools(func(name, description string, schema object) object {
		return object{"name": name, "description": description, "input_schema": schema}
	})}
}

func (a *agent) responses() object {
	var input []object
	for _, s := range a.steps {
		input = append(append(input, s.opening()...),
			object{"type": "reasoning", "content": []object{{"type": "reasoning_text", "text": s.reasoning}}},
			object{"type": "function_call", "call_id": s.id, "name": s.tool, "arguments": s.arguments},
			object{"type": "function_call_output", "call_id": s.id, "output": s.result})
	}
	return object{"instructions": a.system, "input": input, "store": false, "max_output_tokens": 1, "temperature": 0, "tools": a.tools(func(name, description string, schema object) object {
		return object{"type": "function", "name": name, "description": description, "parameters": schema}
	})}
}
