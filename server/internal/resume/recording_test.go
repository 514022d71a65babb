package resume

import (
	"net/http/httptest"
	"strings"
	"testing"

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
