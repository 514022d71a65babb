package server

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Whatever a client sends reaches the model, or is refused by name.

const (
	countChat      = "/v1/chat/completions/input_tokens"
	countResponses = "/v1/responses/input_tokens"
	countMessages  = "/v1/messages/count_tokens"

	userSaysGo = `{"role": "user", "content": "Go."}`
	// ciphertext has the form of OpenAI's encrypted_content.
	ciphertext = "gAAAAABpVz3kq8Yb-2Lr_7mN0cXwQe5TjU1aHs9dFg4KoPiZyBvCtRnMxElWuJh6SfDkAqG0bV3zY8pL2wO7iT5rN1eXcU9mK4sH6jQ=="
)

// amidTurns is a request with items or messages between two of the user's.
func amidTurns(field, middle string) string {
	return `{"` + field + `": [` + userSaysGo + `, ` + middle + `, ` + userSaysGo + `]}`
}

func withItems(items string) string { return amidTurns("input", items) }

func withMessages(messages string) string { return amidTurns("messages", messages) }

func withAssistantParts(parts string) string {
	return withMessages(`{"role": "assistant", "content": [` + parts + `]}`)
}

func withFields(fields string) string {
	return `{"input": "Go.", "messages": [` + userSaysGo + `], ` + fields + `}`
}

func TestWhatAClientSendsReachesTheModel(t *testing.T) {
	c := serve(t, "dense", withTools)
	const (
		textFile     = `"filename": "a.txt", "file_data": "data:text/plain;base64,ENCODED"`
		functionCall = `{"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"}, `
		chatCall     = `{"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{}"}}]}, `
		toolUse      = `{"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}]}, `
	)
	result := func(blocks string) string {
		return withMessages(toolUse + `{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": [` + blocks + `]}]}`)
	}
	for route, requests := range map[string][]string{
		countResponses: {
			withItems(`{"type": "agent_message", "content": [{"type": "encrypted_content", "encrypted_content": "WORDS"}]}`),
			withItems(`{"type": "agent_message", "author": "WORDS", "recipient": "/root", "content": "Hi."}`),
			withItems(`{"role": "user", "content": [{"type": "encrypted_content", "encrypted_content": "WORDS"}]}`),
			withItems(`{"role": "user", "content": [{"type": "input_file", ` + textFile + `}]}`),
			withItems(`{"role": "assistant", "content": [{"type": "citation", "quote": "WORDS"}]}`),
			withItems(functionCall + `{"type": "function_call_output", "call_id": "1", "output": [{"type": "encrypted_content", "encrypted_content": "WORDS"}]}`),
			withItems(functionCall + `{"type": "function_call_output", "call_id": "1", "output": [{"type": "input_file", ` + textFile + `}]}`),
			withItems(functionCall + `{"type": "function_call_output", "call_id": "1", "output": [{"type": "resource", "resource": {"text": "WORDS"}}]}`),
			withItems(`{"type": "function_call_output", "name": "WORDS", "output": "a"}`),
			withItems(`{"type": "current_time_reminder", "id": "1", "current_time": "WORDS"}`),
			withItems(`{"type": "reasoning_deadline", "id": "1", "deadline": "WORDS", "reason": "updated"}`),
			withItems(`{"type": "shell_call_output", "call_id": "1", "output": [{"stdout": "WORDS", "stderr": "", "outcome": {"type": "timeout"}}]}`),
			withItems(`{"type": "shell_call_output", "call_id": "1", "output": [{"stdout": "", "stderr": "WORDS", "outcome": {"type": "exit", "exit_code": 1}}]}`),
			withItems(`{"type": "apply_patch_call_output", "call_id": "1", "status": "failed", "output": "WORDS"}`),
			withItems(`{"type": "local_shell_call_output", "id": "1", "output": "WORDS"}`),
			withItems(`{"type": "web_search_call", "action": {"type": "search", "query": "WORDS"}}`),
			withItems(`{"type": "file_search_call", "queries": [], "results": [{"text": "WORDS"}]}`),
			withItems(`{"type": "code_interpreter_call", "code": "1", "outputs": [{"type": "logs", "logs": "WORDS"}]}`),
			withItems(`{"type": "image_generation_call", "revised_prompt": "WORDS"}`),
			withItems(`{"type": "mcp_call", "name": "f", "arguments": "{}", "output": "WORDS"}`),
			withItems(`{"type": "mcp_approval_response", "approve": false, "reason": "WORDS"}`),
			withItems(`{"type": "program_output", "call_id": "1", "result": "WORDS"}`),
			withItems(`{"type": "clock_call_output", "call_id": "1", "output": "WORDS"}`),
			withItems(`{"type": "multi_agent_call_output", "call_id": "1", "output": [{"type": "output_text", "text": "WORDS"}]}`),
			withItems(`{"type": "tool_search_call", "execution": "server", "arguments": {"query": "WORDS"}}`),
			withItems(`{"type": "tool_search_output", "execution": "server", "tools": [{"type": "function", "name": "f", "description": "WORDS"}]}`),
			withItems(`{"type": "configuration_update", "tools": {"add": [{"definition": {"type": "function", "name": "f", "description": "WORDS"}}]}}`),
			withItems(`{"type": "additional_tools", "tools": [{"name": "f"}]}, {"type": "additional_tools", "tools": [{"name": "f", "description": "WORDS"}]}`),
			withItems(`{"type": "additional_tools", "tools": [{"name": "f"}]}, {"type": "additional_tools", "tools": [{"name": "f", "output_schema": {"title": "WORDS"}}]}`),
			withItems(`{"role": "user", "content": [{"type": "input_video_reference", "execution": "client", "video_id": "WORDS"}]}`),
			withFields(`"tools": [{"type": "shell", "environment": {"type": "local", "skills": [{"name": "a", "path": "/a", "description": "WORDS"}]}}]`),
			withFields(`"tools": [{"type": "tool_search", "execution": "client", "description": "WORDS"}]`),
			withFields(`"tools": [{"type": "function", "name": "f", "output_schema": {"description": "WORDS"}}]`),
			withFields(`"text": {"format": {"type": "json_schema", "schema": {}, "description": "WORDS"}}`),
		},
		countChat: {
			withMessages(`{"role": "user", "name": "WORDS", "content": "Hi."}`),
			withMessages(`{"role": "user", "content": [{"type": "file", "file": {` + textFile + `}}]}`),
			withMessages(`{"role": "assistant", "function_call": {"name": "f", "arguments": "{\"a\": \"WORDS\"}"}}`),
			withMessages(`{"role": "function", "name": "f", "content": "WORDS"}`),
			withMessages(`{"role": "assistant", "tool_calls": [{"id": "1", "type": "custom", "custom": {"name": "f", "input": "WORDS"}}]}`),
			withMessages(`{"role": "assistant", "content": "No.", "refusal": "WORDS"}`),
			withMessages(`{"role": "assistant", "audio": {"id": "1", "transcript": "WORDS"}}`),
			withMessages(chatCall + `{"role": "tool", "tool_call_id": "1", "content": [{"type": "output_text", "text": "WORDS"}]}`),
			withMessages(chatCall + `{"role": "tool", "tool_call_id": "1", "content": [{"type": "resource", "resource": {"text": "WORDS"}}]}`),
			withAssistantParts(`{"type": "image_url", "image_url": {"url": "data:,"}}, {"type": "citation", "quote": "WORDS"}`),
			withFields(`"response_format": {"type": "json_schema", "json_schema": {"schema": {}, "description": "WORDS"}}`),
		},
		countMessages: {
			withAssistantParts(`{"type": "server_tool_use", "id": "1", "name": "web_search", "input": {"query": "WORDS"}}`),
			withAssistantParts(`{"type": "web_search_tool_result", "content": [{"type": "web_search_result", "url": "WORDS", "encrypted_content": "a"}]}`),
			withAssistantParts(`{"type": "web_fetch_tool_result", "content": {"content": {"type": "document", "source": {"type": "text", "data": "WORDS"}}}}`),
			withAssistantParts(`{"type": "bash_code_execution_tool_result", "content": {"stdout": "WORDS"}}`),
			withAssistantParts(`{"type": "mcp_tool_use", "name": "f", "server_name": "WORDS", "input": {}}`),
			withAssistantParts(`{"type": "mcp_tool_result", "content": "WORDS"}`),
			withAssistantParts(`{"type": "compaction", "content": "WORDS"}`),
			withAssistantParts(`{"type": "image", "source": {"type": "file"}}, {"type": "citation", "quote": "WORDS"}`),
			withMessages(`{"role": "user", "content": [{"type": "mcp_tool_result", "content": "WORDS"}]}`),
			result(`{"type": "browser_state", "tabs": [{"tab_id": "1", "title": "WORDS", "url": "a"}]}`),
			result(`{"type": "document", "title": "WORDS", "source": {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}}`),
			result(`{"type": "document", "source": {"type": "content", "content": [{"type": "image", "source": {"type": "file"}}, {"type": "text", "text": "WORDS"}]}}`),
			withFields(`"tools": [{"type": "bash_20241022", "name": "bash", "input_examples": [{"command": "WORDS"}]}]`),
			withFields(`"tools": [{"type": "text_editor_20250728", "name": "edit", "max_characters": NUMBER}]`),
			withFields(`"tools": [{"type": "computer_20251124", "name": "computer", "display_width_px": NUMBER, "display_height_px": 1}]`),
			withFields(`"tools": [{"type": "wait_20261101", "name": "wait", "max_wait_seconds": NUMBER}]`),
			withFields(`"output_config": {"task_budget": {"type": "tokens", "total": NUMBER}}`),
		},
	} {
		for _, request := range requests {
			t.Run("", func(t *testing.T) {
				count := func(words, number string) int64 {
					filled := strings.NewReplacer("WORDS", words, "ENCODED", base64.StdEncoding.EncodeToString([]byte(words)), "NUMBER", number).Replace(request)
					status, reply := c.Try(route, filled)
					require.Equal(t, http.StatusOK, status, "%s: %s", filled, reply.Raw)
					return reply.Get("input_tokens").Int()
				}
				require.Greater(t, count("a few more words", "1234567"), count("a", "1"), request)
			})
		}
	}

	for route, field := range map[string]string{countChat: `"verbosity": "LEVEL"`, countResponses: `"text": {"verbosity": "LEVEL"}`} {
		count := func(level string) int64 {
			return c.Call(route, withFields(strings.Replace(field, "LEVEL", level, 1))).Get("input_tokens").Int()
		}
		require.Greater(t, count("low"), count("medium"), route)
		require.Equal(t, count(""), count("medium"), route)
	}
}

func TestWhatBecomesTextKeepsThePrefix(t *testing.T) {
	c := serve(t, "dense", withTools, func(s *setup) { s.NoIdlePrefill = true })
	input, previous := userSaysGo, int64(0)
	for _, items := range []string{
		`{"type": "current_time_reminder", "current_time": "noon"}`,
		`{"type": "agent_message", "author": "/root", "content": [{"type": "encrypted_content", "encrypted_content": "Count."}]}`,
		`{"type": "web_search_call", "action": {"type": "search", "query": "a"}}`,
		`{"type": "configuration_update", "tools": {"add": [{"definition": {"type": "apply_patch"}}], "remove": [{"type": "shell"}]}}`,
		`{"type": "additional_tools", "tools": [{"name": "f", "description": "Changed."}]}`,
		`{"type": "shell_call", "call_id": "1", "action": {"commands": ["ls"]}}, {"type": "shell_call_output", "call_id": "1", "output": []}`,
	} {
		input += `, {"role": "assistant", "content": "Yes."}, ` + items
		usage := c.Call(responsesRoute, `{"generate": false, "text": {"verbosity": "low"},
			"tools": [{"type": "shell"}, {"name": "f"}], "input": [`+input+`]}`).Get("usage")
		require.GreaterOrEqual(t, usage.Get("input_tokens_details.cached_tokens").Int(), previous, items)
		previous = usage.Get("input_tokens").Int()
	}
}

func TestPastReasoningIsTakenInEverySpelling(t *testing.T) {
	c := serve(t, "dense", withTools, func(s *setup) { s.NoIdlePrefill, s.NoPrefillAssistant = true, true })
	ask := func(route, turn string) (prompt, cached int64) {
		list := `[` + userSaysGo + `, {"role": "assistant", ` + turn + `}]`
		reply := c.Call(route, `{"max_tokens": 0, "input": `+list+`, "messages": `+list+`}`)
		cached = reply.Get("usage.prompt_tokens_details.cached_tokens").Int() + reply.Get("usage.input_tokens_details.cached_tokens").Int()
		if route == claudeRoute {
			cached = reply.Get("usage.cache_read_input_tokens").Int()
			return cached + reply.Get("usage.cache_creation_input_tokens").Int() + 1, cached
		}
		return reply.Get("usage.total_tokens").Int(), cached
	}
	want, _ := ask(chatRoute, `"reasoning_content": "Hmm.", "content": "Yes."`)
	requireSame := func(route, turn string) {
		t.Run("", func(t *testing.T) {
			prompt, cached := ask(route, turn)
			require.Equal(t, []int64{want, want - 1}, []int64{prompt, cached}, "%s: %s", route, turn)
		})
	}
	for _, parts := range []string{
		`{"type": "thinking", "thinking": "Hmm.", "signature": "a"}`,
		`{"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}`,
		`{"type": "reasoning", "text": "Hmm."}, {"type": "redacted_thinking", "data": "a"}`,
		`{"type": "reasoning", "reasoning": "Hmm."}`,
		`{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm."}]}`,
		`{"type": "reasoning_text", "text": "Hmm."}`,
	} {
		for _, route := range []string{chatRoute, responsesRoute, claudeRoute} {
			requireSame(route, `"content": [`+parts+`, {"type": "text", "text": "Yes."}]`)
		}
	}
	for _, fields := range []string{
		`"reasoning_details": [{"type": "reasoning.text", "text": "Hmm."}, {"type": "reasoning.encrypted", "data": "a"}]`,
		`"thinking_blocks": [{"type": "thinking", "thinking": "Hmm."}], "reasoning_content": "Hmm."`,
		`"thinking": "Hmm."`,
		`"reasoning_text": "Hmm."`,
	} {
		requireSame(chatRoute, fields+`, "content": "Yes."`)
	}
	requireSame(chatRoute, `"reasoning_content": "Hmm.", "content": [{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": "Yes."}]`)
}

func TestWhatCannotReachTheModelIsRefusedByName(t *testing.T) {
	c := serve(t, "dense", withTools)
	const sealedTask = `{"type": "agent_message", "content": [{"type": "encrypted_content", "encrypted_content": "` + ciphertext + `"}]}`
	for _, test := range [][3]string{
		{countResponses, withItems(sealedTask), "input[1].content[0].encrypted_content"},
		{countResponses, withFields(`"tools": [{"type": "teleport"}]`), `tools[0].type "teleport"`},
		{countResponses, withFields(`"moderation": {"model": "a"}`), "moderation"},
		{countResponses, withFields(`"multi_agent": {"enabled": true}`), "multi_agent"},
		{countResponses, withItems(`{"type": "configuration_update", "tools": {"add": [{"reference": {"type": "function", "name": "f"}}]}}`), `input[1].tools.add[0].reference names "f"`},
		{countChat, withFields(`"tools": [{"type": "bash_20250124", "name": "bash"}]`), `tools[0].type "bash_20250124"`},
		{countChat, withFields(`"moderation": {"model": "a"}`), "moderation"},
		{countMessages, withFields(`"tools": [{"type": "teleport_20270101", "name": "a"}]`), `tools[0].type "teleport_20270101"`},
		{countMessages, withFields(`"resumption": {"type": "enabled", "token": "a"}`), "resumption.token"},
		{countMessages, withFields(`"mcp_servers": [{"type": "url", "name": "a"}]`), "mcp_servers"},
		{countMessages, withFields(`"tools": [{"type": "web_search_20250305", "name": "web"}], "tool_choice": {"type": "tool", "name": "web"}`), `"web", a hosted tool`},
		{countResponses, withFields(`"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}`), `"web_search", a hosted tool`},
		{countChat, withFields(`"tool_choice": {"type": "web_search"}`), `"web_search", a hosted tool`},
		{countChat, withFields(`"tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [{"type": "mcp"}]}}`), `"mcp", a hosted tool`},
		{countResponses, withFields(`"max_tool_calls": 0`), "max_tool_calls"},
	} {
		t.Run("", func(t *testing.T) {
			status, reply := c.Try(test[0], test[1])
			require.Equal(t, http.StatusBadRequest, status, test[1])
			require.Contains(t, reply.Get("error.message").String(), test[2])
		})
	}
	// Once it has been answered, a refusal would block the conversation for good.
	c.Call(countResponses, withItems(sealedTask+`, {"role": "assistant", "content": "Done."}`))
}

func TestHostedToolsAreLeftOut(t *testing.T) {
	c := serve(t, "dense", withTools)
	for route, tools := range map[string][]string{
		countChat: {`"web_search"`, `"code_interpreter"`},
		countResponses: {
			`"web_search"`, `"web_search_2025_08_26"`, `"web_search_preview"`, `"file_search"`, `"mcp"`, `"code_interpreter"`, `"clock"`, `"image_generation"`,
			`"programmatic_tool_calling"`, `"tool_search"`, `"shell", "environment": {"type": "container_auto"}`, `"video_read", "execution": "server"`,
		},
		countMessages: {
			`"web_search_20260318"`, `"web_fetch_20260318"`, `"code_execution_20260521"`, `"advisor_20260301"`, `"tool_search_tool_bm25"`, `"mcp_toolset"`,
		},
	} {
		want := c.Call(route, withFields(`"tools": []`)).Raw
		for _, tool := range tools {
			require.Equal(t, want, c.Call(route, withFields(`"tools": [{"type": `+tool+`}]`)).Raw, tool)
		}
	}
}

func TestPrewarmingOnlyPrefills(t *testing.T) {
	c := serve(t, "dense", withTools)
	prewarm := func() object { return object{"prompt_cache_options": object{"prewarm": true}, "max_output_tokens": 50} }
	question := c.Text(1, 100)
	warmed := c.Call(responsesRoute, responsesRequest(question, "Hi.", prewarm()))
	require.JSONEq(t, `["completed", [], 0]`, warmed.Get("[status,output,usage.output_tokens]").Raw)
	responsesRequireSamePrompt(t, warmed.Get("usage.input_tokens"), c.Call(responsesRoute, responsesRequest(question, "Hi.", nil)))
	require.Equal(t, []string{"created", "in_progress", "completed"}, responsesStream(t, c, responsesRequest(question, "Hi.", prewarm())).types())

	reply := c.Call(chatRoute, withFields(`"prompt_cache_options": {"prewarm": true}, "max_tokens": 5`))
	require.Zero(t, reply.Get("usage.completion_tokens").Int())
}
