package resume

import (
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"simmer/server/internal/wire"
)

// watchedClient is told of each write before it takes it.
type watchedClient struct {
	*httptest.ResponseRecorder
	onWrite func([]byte)
}

func (c watchedClient) Write(p []byte) (int, error) {
	c.onWrite(p)
	return c.ResponseRecorder.Write(p)
}

func TestAReplayIsSentInPieces(t *testing.T) {
	var r recording
	text := strings.Repeat("0123456789", pieceBytes/4)
	r.add([]byte(text))
	r.end()
	client := watchedClient{httptest.NewRecorder(), func(p []byte) { require.LessOrEqual(t, len(p), pieceBytes) }}
	require.NoError(t, r.replay(t.Context(), wire.NewReply(client, wire.LlamaError), 3))
	require.Equal(t, text[3:], client.Body.String())
}

func TestAStalledClientDoesNotHoldUpItsNamedStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		streams, reads := New(), make(chan struct{})
		stalled := watchedClient{httptest.NewRecorder(), func([]byte) { <-reads }}
		reply := wire.NewReply(stalled, wire.LlamaError)
		request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"stream": true}`))
		request.Header.Set(header, "id")
		ran := make(chan error)
		go func() {
			ran <- streams.Run("", reply, request, func(*http.Request) error { return errors.Join(reply.Raw("one"), reply.Raw("two")) })
		}()
		synctest.Wait()

		second := httptest.NewRecorder()
		require.NoError(t, streams.Replay("", wire.NewReply(second, wire.LlamaError), httptest.NewRequest(http.MethodGet, "/?conv_id=id", nil)))
		require.Equal(t, "onetwo", second.Body.String())
		close(reads)
		require.NoError(t, <-ran)
		require.Equal(t, "onetwo", stalled.Body.String())
	})
}

func TestARecordingKeepsOnlyItsEndInMemory(t *testing.T) {
	var r recording
	var all []byte
	for i, size := range []int{10, 3 * maxBytes, 10, maxBytes - 5, maxBytes / 2, 10} {
		lines := bytes.Repeat([]byte{byte(i)}, size)
		all = append(all, lines...)
		r.add(lines)
		require.True(t, bytes.Equal(all[max(0, len(all)-maxBytes):], r.data))
		require.Equal(t, len(all), r.dropped+len(r.data))
		require.LessOrEqual(t, r.bytes(), maxBytes*5/4)
	}
}
