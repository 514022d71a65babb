package responses

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/server/internal/chat"
	"simmer/server/internal/generate"
	"simmer/server/internal/wire"
)

// A real model would need thousands of tokens to reach a limit inside a call that is being streamed.
func TestOnlyCallsThatEndAreHandedOver(t *testing.T) {
	recorder := httptest.NewRecorder()
	w := writer{tools: newToolbox(), stream: wire.NewReply(recorder, wire.LlamaError)}
	for _, name := range []string{"abandoned", "whole", "cut_off"} {
		call := chat.Call{ID: name, Name: name, Arguments: "{}"}
		require.NoError(t, w.add(generate.Event{Kind: generate.CallStart, Call: call}))
		require.NoError(t, w.add(generate.Event{Kind: generate.CallArguments, Text: call.Arguments}))
		if name == "whole" {
			require.NoError(t, w.add(generate.Event{Kind: generate.CallEnd, Call: call}))
		}
	}
	require.NoError(t, w.finish(generate.Summary{Stop: generate.StopLimit, BrokenCall: true}))

	require.Equal(t, incomplete, w.response.Status)
	require.Len(t, w.response.Output, 1)
	require.Equal(t, "whole", w.response.Output[0]["name"])
	for event, want := range map[string]int{"output_item.added": 3, "function_call_arguments.done": 1, "output_item.done": 1} {
		require.Equal(t, want, strings.Count(recorder.Body.String(), "event: response."+event+"\n"), event)
	}
}
