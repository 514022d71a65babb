package anthropic

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/server/internal/chat"
	"simmer/server/internal/grammar"
	"simmer/server/internal/wire"
)

func translate(t *testing.T, body string) chat.Conversation {
	t.Helper()
	var q request
	require.NoError(t, wire.Unmarshal([]byte(body), &q))
	c, err := q.conversation()
	require.NoError(t, err)
	return c
}

func TestEachTypedToolHasTheSchemaOfItsVersion(t *testing.T) {
	for _, test := range []struct {
		tool         string
		has, hasNone string
	}{
		{`"bash_20241022"`, "restart", "path"},
		{`"text_editor_20241022"`, "undo_edit", "insert_text"},
		{`"text_editor_20250429"`, "new_str", "undo_edit"},
		{`"text_editor_20250728"`, "insert_text", "undo_edit"},
		{`"text_editor_20990101"`, "insert_text", "undo_edit"},
		{`"memory_20250818"`, "rename", "undo_edit"},
		{`"wait_20261101"`, "timeout_seconds", "duration"},
		{`"computer_20241022"`, "left_click", "scroll"},
		{`"computer_20251124"`, "scroll", "zoom"},
		{`"computer_20251124", "enable_zoom": true`, "zoom", "path"},
	} {
		c := translate(t, `{"messages": [{"role": "user", "content": "Hi"}], "tools": [{"type": `+test.tool+`}]}`)
		require.Len(t, c.Tools, 1, test.tool)
		require.Contains(t, string(c.Tools[0].Parameters), `"`+test.has+`"`, test.tool)
		require.NotContains(t, string(c.Tools[0].Parameters), `"`+test.hasNone+`"`, test.tool)
		_, err := grammar.New().Value(c.Tools[0].Parameters)
		require.NoError(t, err, test.tool)
	}
}

func TestADeferredToolsetIsAnnouncedWhole(t *testing.T) {
	configs := wire.Object{}
	for _, m := range browserToolset {
		configs[m.name] = wire.Object{"defer_loading": true, "enabled": true}
	}
	text, err := wire.Marshal(configs)
	require.NoError(t, err)
	c := translate(t, `{"tools": [{"name": "search"}, {"type": "browser_toolset_20260801", "configs": `+string(text)+`}], "messages": [
		{"role": "user", "content": [{"type": "tool_result", "content": [{"type": "tool_reference", "tool_name": "browser"}]}]}]}`)
	require.Len(t, c.Tools, 1+31)
	for _, f := range c.Tools[1:] {
		require.True(t, f.Deferred)
		require.True(t, gjson.ValidBytes(f.Parameters), f.Name)
		require.Contains(t, c.Messages[0].Text, f.Describe())
	}
}

func TestACompactionReplacesWhatCameBeforeIt(t *testing.T) {
	c := translate(t, `{"system": "Rules.", "messages": [{"role": "user", "content": "Long ago."},
		{"role": "assistant", "content": [{"type": "text", "text": "Gone."}, {"type": "compaction", "content": "So far."}, {"type": "text", "text": "On."}]},
		{"role": "user", "content": "Go."}, {"role": "assistant", "content": [{"type": "compaction", "content": null}, {"type": "text", "text": "Yes."}]}]}`)
	require.Equal(t, []chat.Message{
		{Role: chat.System, Text: "Rules."}, {Role: chat.User, Text: summaryHeading + "So far."},
		{Role: chat.Assistant, Text: "On."}, {Role: chat.User, Text: "Go."}, {Role: chat.Assistant, Text: "Yes."},
	}, c.Messages)
}

func TestAResultSaysThatItsCallIsStillRunning(t *testing.T) {
	c := translate(t, `{"messages": [
		{"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "build", "input": {}}]},
		{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "status": "running", "content": "Started."}]}]}`)
	require.Equal(t, chat.Message{Role: chat.Tool, CallID: "1", Text: "Started.\nThe call is still running."}, c.Messages[1])
}
