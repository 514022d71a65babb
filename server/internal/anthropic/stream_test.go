package anthropic

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/server/internal/generate"
	"simmer/server/internal/wire"
	"simmer/slots"
)

// transcript drives a stream by hand, for what an engine cannot be made to do on cue.
type transcript struct {
	t        *testing.T
	recorder *httptest.ResponseRecorder
	*stream
}

func newTranscript(t *testing.T, thinkingType string) transcript {
	recorder := httptest.NewRecorder()
	q := &request{Params: generate.Params{CachePrompt: true}, Thinking: thinking{Type: thinkingType}}
	s := transcript{t, recorder, newStream(wire.NewReply(recorder, Error), newResponse("model"), q)}
	s.expect(generate.Event{Kind: generate.Accepted, PromptTokens: 100})
	return s
}

func (s transcript) expect(event generate.Event, want ...string) {
	s.t.Helper()
	require.NoError(s.t, s.send(event))
	require.Equal(s.t, want, s.take())
}

// take returns each event since the last call as its name and its chief fields.
func (s transcript) take() (events []string) {
	for text := range strings.SplitSeq(strings.TrimSpace(s.recorder.Body.String()), "\n\n") {
		name, data, ok := strings.Cut(strings.TrimPrefix(text, "event: "), "\ndata: ")
		if !ok {
			continue
		}
		require.Equal(s.t, name, gjson.Get(data, "type").String())
		for _, field := range gjson.GetMany(data, "index", "content_block.type", "delta.type", "error.type") {
			if field.Exists() {
				name += " " + field.String()
			}
		}
		for _, u := range gjson.GetMany(data, "message.usage", "usage") {
			if u.Exists() {
				name += fmt.Sprintf(" %v+%v+%v", u.Get("cache_read_input_tokens"), u.Get("cache_creation_input_tokens"), u.Get("input_tokens"))
			}
		}
		events = append(events, strings.TrimPrefix(name, "content_block_"))
	}
	s.recorder.Body.Reset()
	return events
}

var waiting = generate.Event{Kind: generate.Waiting}

func TestALongQueueStartsTheMessageAndCorrectsItsUsage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newTranscript(t, "adaptive")
		time.Sleep(maxPingTime - time.Second)
		s.expect(waiting, "ping")
		time.Sleep(time.Second)
		s.expect(waiting, "message_start 0+99+1", "start 0 thinking", "delta 0 thinking_delta")
		s.expect(generate.Event{Kind: generate.Begun, Cached: 60})
		require.NoError(t, s.finish(generate.Summary{Result: slots.Result{Cached: 60}, PromptTokens: 100}))
		require.Equal(t, []string{"delta 0 signature_delta", "stop 0", "message_delta 60+39+1", "message_stop"}, s.take())
	})
}

func TestKeepAliveExtendsTheOpenBlock(t *testing.T) {
	s := newTranscript(t, "disabled")
	s.expect(generate.Event{Kind: generate.Begun, Cached: 99}, "message_start 99+0+1")
	s.expect(waiting, "start 0 text", "delta 0 text_delta")
	s.expect(generate.Event{Kind: generate.Text, Text: "a"}, "delta 0 text_delta")
	s.expect(waiting, "delta 0 text_delta")
	s.expect(generate.Event{Kind: generate.CallStart}, "stop 0", "start 1 tool_use")
	s.expect(waiting, "delta 1 input_json_delta")
	s.expect(generate.Event{Kind: generate.CallEnd}, "stop 1")
}

func TestAnAbandonedCallIsNeverStopped(t *testing.T) {
	for _, next := range []generate.EventKind{generate.CallStart, generate.Text, generate.Reasoning} {
		s := newTranscript(t, "")
		s.expect(generate.Event{Kind: generate.Begun}, "message_start 0+99+1")
		s.expect(generate.Event{Kind: generate.CallStart}, "start 0 tool_use")
		require.ErrorIs(t, s.send(generate.Event{Kind: next, Text: "a"}), errBrokenCall)
		require.Empty(t, s.take())
	}
}

func TestAFailureEndsTheStreamWithAnErrorEvent(t *testing.T) {
	s := newTranscript(t, "")
	s.expect(waiting, "ping")
	s.reply.Fail(&wire.Error{Status: http.StatusServiceUnavailable})
	require.Equal(t, []string{"error overloaded_error"}, s.take())
}
