package responses

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/server/internal/chat"
	"simmer/server/internal/wire"
)

func translate(t *testing.T, body string) (chat.Conversation, *toolbox) {
	t.Helper()
	var q request
	q.Text.Format.Type = "text"
	require.NoError(t, wire.Unmarshal([]byte(body), &q))
	c, tools, err := q.conversation(nil)
	require.NoError(t, err)
	return c, tools
}

func TestItemsBecomeMessages(t *testing.T) {
	c, _ := translate(t, `{"instructions": "Be brief.", "input": [
		{"role": "developer", "content": "Rules."},
		{"type": "message", "role": "user", "content": [{"type": "input_text", "text": "a"}, {"type": "input_text", "text": "b"}]},
		{"type": "reasoning", "summary": [{"type": "summary_text", "text": "short"}], "content": [{"type": "reasoning_text", "text": "whole"}]},
		{"type": "web_search_call", "action": {"type": "search"}},
		{"role": "assistant", "content": [{"type": "output_text", "text": "Before"}]},
		{"type": "function_call", "call_id": "1", "namespace": "mcp__docs__", "name": "find", "arguments": "{\"q\":"},
		{"type": "custom_tool_call", "call_id": "2", "name": "patch", "input": "x\ny"},
		{"role": "assistant", "content": " and after."},
		{"type": "function_call_output", "call_id": "1", "output": [{"type": "input_text", "text": "see"}, {"type": "input_image", "image_url": "data:,"}]},
		{"type": "custom_tool_call_output", "call_id": "2", "output": "ok"},
		{"type": "reasoning", "summary": [{"type": "summary_text", "text": "short"}], "content": null},
		{"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
		{"type": "reasoning", "summary": [], "encrypted_content": "`+encodeReasoning("encoded")+`"},
		{"type": "agent_message", "content": [{"type": "input_text", "text": "Go on."}]},
		{"type": "reasoning", "summary": [], "encrypted_content": "gAAAAABo"}
	]}`)
	require.Equal(t, []chat.Message{
		{Role: chat.System, Text: "Be brief."},
		{Role: chat.System, Text: "Rules."},
		{Role: chat.User, Text: "a\nb"},
		{Role: chat.Assistant, Reasoning: "whole"},
		{Role: chat.User, Text: "<tool_response>\n" + `{"type": "web_search_call", "action": {"type": "search"}}` + "\n</tool_response>"},
		{Role: chat.Assistant, Text: "Before and after.", Calls: []chat.Call{
			{ID: "1", Name: "mcp__docs__find", Arguments: `{"q":`}, {ID: "2", Name: "patch", Arguments: `{"input": "x\ny"}`},
		}},
		{Role: chat.Tool, CallID: "1", Text: "see\n" + chat.ImageMark, Images: []chat.Image{{URL: "data:,"}}},
		{Role: chat.Tool, CallID: "2", Text: "ok"},
		{Role: chat.Assistant, Reasoning: "short", Text: "No."},
		{Role: chat.Assistant, Reasoning: "encoded"},
		{Role: chat.User, Text: "Go on."},
	}, c.Messages)
}

const mixedTools = `"input": "Hi", "tools": [
	{"type": "namespace", "name": "a", "description": "Group.", "tools": [
		{"type": "function", "name": "b", "description": "First."}, {"type": "function", "name": "c.d", "description": "Second."}]},
	{"type": "web_search"},
	{"type": "function", "name": "a__b", "parameters": {"z": 1, "a": 2}},
	{"type": "namespace", "name": "functions", "tools": [
		{"type": "custom", "name": "patch", "format": {"type": "grammar", "syntax": "lark", "definition": "start: X"}}]}]`

func TestToolsGetFlatUniqueNames(t *testing.T) {
	c, tools := translate(t, `{`+mixedTools+`}`)
	want := []struct {
		name, description string
		id                toolID
		custom            bool
	}{
		{"a__b_1", "About the a tools: Group.\n\nFirst.", toolID{"a", "b", nil}, false},
		{"a__c_d", "Second.", toolID{"a", "c.d", nil}, false},
		{"a__b", "", toolID{"", "a__b", nil}, false},
		{"patch", "The text of the input parameter must match this lark grammar:\nstart: X", toolID{"functions", "patch", nil}, true},
	}
	require.Len(t, c.Tools, len(want))
	for i, w := range want {
		require.Equal(t, w.name, c.Tools[i].Name)
		require.Equal(t, w.description, c.Tools[i].Description)
		id, custom := tools.origin(w.name)
		require.Equal(t, w.id, id)
		require.Equal(t, w.custom, custom)
		require.Equal(t, w.name, tools.flatName(w.id))
	}
	require.Equal(t, `{"z": 1, "a": 2}`, string(c.Tools[2].Parameters))
}

func TestEveryFormOfToolChoice(t *testing.T) {
	for choice, want := range map[string]struct {
		mode    chat.ToolMode
		allowed []string
	}{
		`null`:                                 {chat.ToolsAuto, nil},
		`"none"`:                               {chat.ToolsNone, nil},
		`"required"`:                           {chat.ToolsRequired, nil},
		`{"type": "function", "name": "a__b"}`: {chat.ToolsRequired, []string{"a__b"}},
		`{"type": "function", "namespace": "a", "name": "b"}`:                                         {chat.ToolsRequired, []string{"a__b_1"}},
		`{"type": "custom", "name": "patch"}`:                                                         {chat.ToolsRequired, []string{"patch"}},
		`{"type": "allowed_tools", "mode": "auto", "tools": [{"type": "namespace", "name": "a"}]}`:    {chat.ToolsAuto, []string{"a__b_1", "a__c_d"}},
		`{"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "b"}]}`: {chat.ToolsRequired, []string{"a__b_1"}},
		`{"type": "allowed_tools", "mode": "auto", "tools": [{"type": "web_search"}]}`:                {chat.ToolsNone, nil},
	} {
		c, _ := translate(t, `{`+mixedTools+`, "tool_choice": `+choice+`}`)
		require.Equal(t, want.mode, c.ToolMode, choice)
		require.Equal(t, want.allowed, c.AllowedTools, choice)
	}
}

func TestToolsThatArriveLateAreDescribedInPlace(t *testing.T) {
	c, _ := translate(t, `{"input": [
		{"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "early"}]},
		{"role": "user", "content": "Hi"},
		{"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "early"}, {"type": "function", "name": "late"}]}
	]}`)
	require.Len(t, c.Tools, 2)
	require.False(t, c.Tools[0].Deferred)
	require.True(t, c.Tools[1].Deferred)
	require.Equal(t, []chat.Message{{Role: chat.User, Text: "Hi"}, {Role: chat.System, Text: c.Tools[1].Describe()}}, c.Messages)
}

func TestAConfigurationUpdateHoldsUntilTheNext(t *testing.T) {
	const start = `{"reasoning": {"effort": "low"}, "input": [{"role": "user", "content": "Hi"},
		{"type": "configuration_update", "reasoning": {"effort": "high"}, "text": {"format": {"type": "json_schema", "schema": {"const":1}}}},`
	c, _ := translate(t, start+`{"type": "configuration_update", "reasoning": {"effort": "none"}}]}`)
	require.Equal(t, "none", c.Effort)
	require.JSONEq(t, `{"const":1}`, string(c.Schema))
	c, _ = translate(t, start+`{"type": "configuration_update", "text": {"format": {"type": "text"}}}]}`)
	require.Equal(t, "high", c.Effort)
	require.Empty(t, c.Schema)
	require.Len(t, c.Messages, 1)
}

func TestAConfigurationUpdateChangesToolsAndKeepsTheHead(t *testing.T) {
	body := `{"tools": [{"name": "a"}, {"name": "b"}, {"type": "shell"}], "input": [{"role": "user", "content": "Hi"}`
	first, _ := translate(t, body+`]}`)
	for _, step := range []struct {
		update, told string
		allowed      []string
	}{
		{`"remove": [{"type": "function", "name": "a"}, {"type": "shell"}]`, "The tool shell can no longer be called.", []string{"b"}},
		{`"add": [{"reference": {"type": "function", "name": "a"}}]`, "The tool a can be called again.", []string{"a", "b"}},
		{`"add": [{"definition": {"name": "b", "description": "New."}}]`, "It replaces b.", []string{"a", "b_4"}},
		{`"replace": [{"definition": {"name": "c"}}, {"reference": {"name": "b"}}]`, "The tool a can no longer be called.", []string{"b_4", "c"}},
		{`"replace": []`, "The tool c can no longer be called.", nil},
	} {
		body += `, {"type": "configuration_update", "tools": {` + step.update + `}}`
		c, _ := translate(t, body+`]}`)
		require.Equal(t, first.Tools, slices.DeleteFunc(c.Tools, func(f chat.Function) bool { return f.Deferred }), step.update)
		require.Contains(t, c.Messages[len(c.Messages)-1].Text, step.told)
		require.Equal(t, step.allowed, c.AllowedTools, step.update)
		require.Equal(t, step.allowed == nil, c.ToolMode == chat.ToolsNone, step.update)
	}
}

func TestBuiltInCallsAndOutputsBecomeMessages(t *testing.T) {
	c, _ := translate(t, `{"input": [
		{"type": "shell_call", "call_id": "1", "action": {"max_output_length": null, "timeout_ms": 5, "commands": ["a", "b"]}},
		{"type": "local_shell_call", "id": "item", "call_id": "2", "action": {"type": "exec", "env": {}, "user": null, "command": ["a"]}},
		{"type": "apply_patch_call", "call_id": "3", "operation": {"path": "a", "type": "delete_file"}},
		{"type": "computer_call", "call_id": "4", "actions": null, "action": {"keys": null, "path": [{"y": 2, "x": 1}], "type": "drag"}, "status": "completed"},
		{"type": "shell_call_output", "call_id": "1", "output": [
			{"stdout": "out\n", "stderr": "err", "outcome": {"type": "exit", "exit_code": 2}}, {"stdout": "", "stderr": "", "outcome": {"type": "timeout"}}]},
		{"type": "local_shell_call_output", "id": "item", "output": "out"},
		{"type": "apply_patch_call_output", "call_id": "3", "status": "failed"},
		{"type": "computer_call_output", "call_id": "4", "output": {"type": "computer_screenshot", "image_url": "data:,"}}
	]}`)
	require.Equal(t, []chat.Message{
		{Role: chat.Assistant, Calls: []chat.Call{
			{ID: "1", Name: "shell", Arguments: `{"commands":["a","b"],"timeout_ms":5}`},
			{ID: "2", Name: "local_shell", Arguments: `{"command":["a"],"env":{}}`},
			{ID: "3", Name: "apply_patch", Arguments: `{"type":"delete_file","path":"a"}`},
			{ID: "4", Name: "computer_use_preview", Arguments: `{"action":{"type":"drag","path":[{"x":1,"y":2}]}}`},
		}},
		{Role: chat.Tool, CallID: "1", Text: "out\nstderr: err\nExit code: 2\n\nThe command timed out."},
		{Role: chat.Tool, CallID: "2", Text: "out"},
		{Role: chat.Tool, CallID: "3", Text: "Error: the patch was not applied."},
		{Role: chat.Tool, CallID: "4", Text: chat.ImageMark, Images: []chat.Image{{URL: "data:,"}}},
	}, c.Messages)
}
