package server

import (
	"encoding/json/jsontext"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
)

// These tests are of the tools that a protocol defines and a client runs.

func callText(name, arguments string) string {
	return "<tool_call>\n" + `{"name": "` + name + `", "arguments": ` + arguments + "}\n</tool_call>"
}

// sortedKeys is an item as a typed client sends it back.
func sortedKeys(t *testing.T, item string) jsontext.Value {
	value := jsontext.Value(item)
	require.NoError(t, value.Canonicalize())
	return value
}

func TestResponsesSDKRunsBuiltInToolsAndStaysWarm(t *testing.T) {
	c := serve(t, "dense", withTools)
	const screenshot = `"type": "computer_call_output", "output": {"type": "computer_screenshot", "image_url": "data:,"}`
	for i, test := range []struct{ tool, name, arguments, item, output string }{
		{
			`{"type": "shell"}`, "shell", `{"commands": ["ls", "echo \"é\""], "timeout_ms": 5}`,
			`{"type": "shell_call", "environment": {"type": "local"}, "action": {"timeout_ms": 5, "commands": ["ls", "echo \"é\""]}}`,
			`"type": "shell_call_output", "output": [{"stdout": "a", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]`,
		}, {
			`{"type": "local_shell"}`, "local_shell", `{"command": ["ls"], "env": {"A": "2", "Z": "1"}, "working_directory": "/", "timeout_ms": 5}`,
			`{"type": "local_shell_call", "action": {"type": "exec", "command": ["ls"], "env": {"A": "2", "Z": "1"}, "working_directory": "/", "timeout_ms": 5}}`,
			`"type": "local_shell_call_output", "output": "a"`,
		}, {
			`{"type": "apply_patch"}`, "apply_patch", `{"type": "update_file", "path": "a", "diff": "@@\n-a\n+b\n"}`,
			`{"type": "apply_patch_call", "operation": {"type": "update_file", "path": "a", "diff": "@@\n-a\n+b\n"}}`,
			`"type": "apply_patch_call_output", "status": "completed"`,
		}, {
			`{"type": "apply_patch"}`, "apply_patch", `{"type": "delete_file", "path": "a"}`,
			`{"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "a"}}`,
			`"type": "apply_patch_call_output", "status": "failed", "output": "No such file."`,
		}, {
			`{"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}`, "tool_search", `{"limit": null, "query": "a"}`,
			`{"type": "tool_search_call", "execution": "client", "arguments": {"query": "a", "limit": null}}`,
			`"type": "tool_search_output", "execution": "client", "tools": [{"type": "function", "name": "found"}]`,
		}, {
			`{"type": "computer"}`, "computer", `{"actions": [{"type": "move", "x": 1, "y": 2}, {"type": "type", "text": "a"}]}`,
			`{"type": "computer_call", "pending_safety_checks": [], "actions": [{"type": "move", "x": 1, "y": 2}, {"type": "type", "text": "a"}]}`, screenshot,
		}, {
			`{"type": "computer_use_preview", "display_width": 8, "display_height": 6, "environment": "linux"}`, "computer_use_preview",
			`{"action": {"type": "wait"}}`, `{"type": "computer_call", "pending_safety_checks": [], "action": {"type": "wait"}}`, screenshot,
		}, {
			`{"type": "video_read", "execution": "client"}`, "video_read", `{"video_id": "v", "start_seconds": 0, "end_seconds": 2, "frames": {"fps": 1}}`,
			`{"type": "video_read_call", "execution": "client", "modalities": ["frames"], "video_id": "v", "start_seconds": 0, "end_seconds": 2, "frames": {"fps": 1}}`,
			`"type": "video_read_call_output", "execution": "client", "output": {"frames": [{"image_url": "data:,", "timestamp_seconds": 1}]}`,
		}, {
			`{"type": "video_read", "execution": "client"}`, "video_metadata", `{"video_id": "v"}`,
			`{"type": "video_metadata_call", "execution": "client", "video_id": "v"}`, `"type": "video_metadata_call_output", "output": {"duration_seconds": 2}`,
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			client := openAIClient(c, "/v1", option.WithJSONSet("tools", []jsontext.Value{jsontext.Value(test.tool)}), option.WithJSONSet("cache_salt", strconv.Itoa(i)))
			turn := openAIThought + callText(test.name, test.arguments)
			for _, streamed := range []bool{false, true} {
				caller, question := openAICaller{t, client, streamed}, message("user", "Go "+strconv.FormatBool(streamed))
				ask := func(previous, reply string, input ...any) *responses.Response {
					response, err := caller.respond(responses.ResponseNewParams{}, openAIScript(reply),
						option.WithJSONSet("input", input), option.WithJSONSet("previous_response_id", previous))
					require.NoError(t, err)
					return response
				}
				first := ask("", turn, question)
				require.Len(t, first.Output, 2)
				call := first.Output[1]
				want := gjson.Parse(test.item).Value().(object)
				want["id"], want["call_id"], want["status"] = call.ID, call.CallID, "completed"
				require.Equal(t, want, gjson.Parse(call.RawJSON()).Value())

				c.AwaitIdle()
				output := jsontext.Value(`{"call_id": "` + call.CallID + `", ` + test.output + `}`)
				second := ask("", "Done.", question, jsontext.Value(first.Output[0].RawJSON()), sortedKeys(t, call.RawJSON()), output)
				require.GreaterOrEqual(t, second.Usage.InputTokensDetails.CachedTokens, first.Usage.InputTokens+int64(len(c.Tokenize(turn))))

				stored := ask(first.ID, "Done.", output)
				require.Equal(t, second.Usage.InputTokens, stored.Usage.InputTokens)
				require.Equal(t, second.Usage.InputTokens-1, stored.Usage.InputTokensDetails.CachedTokens)
			}
		})
	}
}

func TestResponsesStreamAShellCallOnceItIsWhole(t *testing.T) {
	c := serve(t, "dense", withTools, func(s *setup) { s.PingInterval = 2 * time.Millisecond })
	tools := []object{{"type": "function", "name": "shell"}, {"type": "shell"}}
	long := c.Text(1, 300)
	events := responsesStream(t, c, responsesRequest("Go.", "On it.\n"+callText("shell_2", `{"commands": ["ls", "`+long+`"]}`), object{"tools": tools}))
	require.Equal(t, []string{"message", "shell_call"}, events.values("output_item.added", "item.type"))
	require.Equal(t, []string{"0", "1"}, events.values("shell_call_command.added", "command_index"))
	require.Equal(t, []string{"ls", long}, events.values("shell_call_command.done", "command"))
	require.Contains(t, strings.Join(events.types(), " "), "output_text.delta in_progress output_text.done", "the stream lives while the call is held")

	events = responsesStream(t, c, responsesRequest("Go.", "<tool_call>\n"+`{"name": "shell_2", "arguments": {"commands": ["rm -r /tmp", "`, object{"tools": tools}))
	require.Empty(t, events.values("output_item.added", "item"))
	require.Equal(t, "incomplete", events.response().Get("status").String())
}

func TestResponsesHoldABuiltInCallToItsSchema(t *testing.T) {
	c := serve(t, "dense", withTools)
	reply := c.Call(responsesRoute, object{
		"input": "Go.", "tools": []object{{"type": "shell"}, {"type": "computer"}}, "tool_choice": object{"type": "shell"}, "parallel_tool_calls": false,
		"reasoning": object{"effort": "none"}, "seed": 1, "max_output_tokens": 500, "logit_bias": object{`"`: 20, "]": 20, "}": 20},
	})
	require.Equal(t, `["shell_call"]`, reply.Get("output.#.type").Raw, reply.Raw)
	require.NotEmpty(t, reply.Get("output.0.action.commands").Array())
}

func TestResponsesLoadDeferredToolsWithoutBreakingThePrefix(t *testing.T) {
	c := serve(t, "dense", withTools, func(s *setup) { s.NoIdlePrefill = true })
	search := object{"type": "tool_search", "execution": "client"}
	hidden := object{"type": "function", "name": "hidden", "description": c.Text(1, 100), "defer_loading": true}
	found := object{"type": "namespace", "name": "mail", "tools": []object{{"type": "function", "name": "send", "defer_loading": true}}}
	input := []object{message("user", "Go.")}
	first := c.Call(responsesRoute, responsesRequest(input, "Yes.", object{"tools": []object{search}}))
	fields := object{"tools": []object{hidden, search}}
	responsesRequireSamePrompt(t, first.Get("usage.input_tokens"), c.Call(responsesRoute, responsesRequest(input, "Yes.", fields)))

	input = append(input,
		object{"type": "tool_search_call", "execution": "client", "call_id": "1", "arguments": object{"query": "mail"}},
		object{"type": "tool_search_output", "execution": "client", "call_id": "1", "tools": []object{hidden, found}})
	second := c.Call(responsesRoute, responsesRequest(input, callText("mail__send", "{}")+"\n"+callText("hidden", "{}"), fields))
	require.JSONEq(t, `[["send", "hidden"], ["mail"]]`, second.Get("[output.#.name,output.#.namespace]").Raw)
	require.GreaterOrEqual(t, second.Get("usage.input_tokens_details.cached_tokens").Int(), first.Get("usage.input_tokens").Int())
	require.Greater(t, second.Get("usage.input_tokens").Int(), first.Get("usage.input_tokens").Int()+100)
}

func TestMessagesSDKRunsTypedToolsAndStaysWarm(t *testing.T) {
	claudeEachMode(t, func(t *testing.T, c testkit.Client, streamed bool) {
		for _, test := range []struct {
			tool                             sdk.ToolUnionParam
			called, arguments, toolset, name string
		}{
			{sdk.ToolUnionParam{OfBashTool20250124: &sdk.ToolBash20250124Param{}}, "bash", `{"command": "ls"}`, "", "bash"},
			{
				sdk.ToolUnionParam{OfTextEditor20250728: &sdk.ToolTextEditor20250728Param{}},
				"str_replace_based_edit_tool", `{"path": "a", "command": "view"}`, "", "str_replace_based_edit_tool",
			},
			{sdk.ToolUnionParam{OfMemoryTool20250818: &sdk.MemoryTool20250818Param{}}, "memory", `{"command": "view", "path": "/memories"}`, "", "memory"},
			{sdk.ToolUnionParam{OfWaitTool20261101: &sdk.WaitTool20261101Param{}}, "wait", `{"timeout_seconds": 3}`, "", "wait"},
			{sdk.ToolUnionParam{OfComputerToolset20260801: &sdk.ComputerToolset20260801Param{}}, "computer__type", `{"text": "a"}`, "computer", "type"},
		} {
			params := claudeParams("Go.")
			params.Tools = []sdk.ToolUnionParam{test.tool}
			turn := claudeThought + callText(test.called, test.arguments)
			first, err := claudeAsk(t, c.URL, streamed, params, claudeScript(turn))
			require.NoError(t, err)
			require.Equal(t, []string{"thinking", "tool_use"}, claudeTypes(first), test.called)
			call := first.Content[1]
			require.Equal(t, []string{test.toolset, test.name}, []string{call.ToolsetName, call.Name})
			require.JSONEq(t, test.arguments, string(call.Input))

			c.AwaitIdle()
			params.Messages = append(params.Messages, first.ToParam(), sdk.NewUserMessage(sdk.NewToolResultBlock(call.ID, "text", false)))
			second, err := claudeAsk(t, c.URL, streamed, params, claudeScript("Done."))
			require.NoError(t, err)
			require.GreaterOrEqual(t, second.Usage.CacheReadInputTokens, claudeTotal(first.Usage)+int64(len(c.Tokenize(turn))), test.called)
		}
	})
}

func TestMessagesOfferAToolsetsEnabledMembers(t *testing.T) {
	c := serve(t, "dense", withTools)
	status := func(member string, configs object) int {
		status, _ := c.Try("/v1/messages/count_tokens", object{
			"messages": []object{message("user", "Go.")}, "tool_choice": object{"type": "tool", "name": member},
			"tools": []object{{"type": "browser_toolset_20260801", "configs": configs}},
		})
		return status
	}
	require.Equal(t, http.StatusOK, status("browser", nil))
	require.Equal(t, http.StatusOK, status("browser__navigate", nil))
	require.Equal(t, http.StatusBadRequest, status("browser__navigate", object{"navigate": object{"enabled": false}}))
	for _, member := range []string{"javascript_exec", "file_upload", "read_console", "read_network"} {
		require.Equal(t, http.StatusBadRequest, status("browser__"+member, nil), member)
		require.Equal(t, http.StatusOK, status("browser__"+member, object{member: object{"enabled": true}}), member)
	}
}
