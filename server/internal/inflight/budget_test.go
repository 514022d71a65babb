package inflight

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"simmer/server/internal/fault"
	"simmer/server/internal/wire"
)

func post(body io.Reader, announced int) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", body)
	r.ContentLength = int64(announced)
	return r
}

func receive(t *testing.T, b *Budget, body string) (*Claim, error) {
	_, c := b.Open(t.Context())
	return c, c.Receive(post(strings.NewReader(body), len(body)))
}

func received(t *testing.T, b *Budget, size int) *Claim {
	c, err := receive(t, b, strings.Repeat(" ", size))
	require.NoError(t, err)
	return c
}

// stall sends a part of a body. finish sends the rest, and returns what became of the upload.
func stall(t *testing.T, b *Budget, sent, announced int) (finish func() error) {
	body, writer := io.Pipe()
	ended := make(chan error)
	go func() {
		_, c := b.Open(t.Context())
		err := c.Receive(post(body, announced))
		c.Close()
		_ = body.Close()
		ended <- err
	}()
	_, err := writer.Write(make([]byte, sent))
	require.NoError(t, err)
	synctest.Wait()
	return func() error {
		_, _ = writer.Write(make([]byte, announced-sent))
		_ = writer.Close()
		return <-ended
	}
}

func TestABodyArrivesWholeWithOrWithoutItsLength(t *testing.T) {
	for _, size := range []int{1, 5, pieceBytes, pieceBytes + 1, 1_000_003} {
		body := strings.Repeat("0123456", size)[:size]
		for _, announced := range []int{size, -1} {
			b := NewBudget(DefaultLimits)
			_, c := b.Open(t.Context())
			r := post(strings.NewReader(body), announced)
			require.NoError(t, c.Receive(r))
			for _, read := range []func(*http.Request) ([]byte, error){wire.PeekBody, wire.ReadBody} {
				got, err := read(r)
				require.NoError(t, err)
				require.True(t, body == string(got))
				require.EqualValues(t, cap(got), b.Held())
			}
			left, _ := wire.PeekBody(r)
			require.Empty(t, left, "the request must not keep its body")
			c.Close()
			require.Zero(t, b.Held())
		}
	}
}

func TestBodiesShareABudget(t *testing.T) {
	b := NewBudget(Limits{Held: 100, Work: 1 << 20})
	first := received(t, b, 60)
	unread := strings.NewReader(strings.Repeat(" ", 60))
	for _, announced := range []int{60, -1} {
		require.Equal(t, 60, unread.Len(), "a known length is refused before the body is read")
		_, c := b.Open(t.Context())
		err := c.Receive(post(unread, announced))
		require.True(t, fault.Is(err, fault.Unavailable))
		require.ErrorContains(t, err, "MiB of bodies")
		c.Close()
	}
	require.True(t, fault.Is(first.Add(t.Context(), 41, 0), fault.Unavailable), "what a request fetches counts too")

	later := first.Retain()
	first.HoldReply(50)
	first.Close()
	require.EqualValues(t, 110, b.Held())
	later.Close()
	require.Zero(t, b.Held())
}

func TestStalledUploadsGiveWayOldestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(Limits{Held: 1000, Work: 1 << 20})
		announcedOnly := stall(t, b, 0, 900)
		oldest, older := stall(t, b, 399, 400), stall(t, b, 399, 400)
		c := received(t, b, 500)
		require.NoError(t, c.BeginWork(t.Context()))
		require.EqualValues(t, 900, b.Held())
		c.Close()
		require.ErrorContains(t, oldest(), "came slowly")
		require.NoError(t, older())
		require.NoError(t, announcedOnly())
		require.Zero(t, b.Held())
	})
}

func TestHeavyWorkTakesTurnsAndLightWorkPassesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(Limits{Held: 1 << 20, Work: 1600 * workPerByte})
		begin := func(ctx context.Context, c *Claim) chan error {
			begun := make(chan error, 1)
			go func() { begun <- c.BeginWork(ctx) }()
			synctest.Wait()
			return begun
		}
		first, overLimit, leaving := received(t, b, 1000), received(t, b, 5000), received(t, b, 1000)
		require.NoError(t, <-begin(t.Context(), first))
		waiting := begin(t.Context(), overLimit)
		require.Empty(t, waiting)
		require.NoError(t, <-begin(t.Context(), received(t, b, 100)))

		malformed, err := receive(t, b, strings.Repeat("[", 5000))
		require.NoError(t, err)
		require.NoError(t, <-begin(t.Context(), malformed), "it is refused without waiting")

		ctx, hangUp := context.WithCancel(t.Context())
		left := begin(ctx, leaving)
		hangUp()
		require.ErrorIs(t, <-left, context.Canceled)

		first.EndWork()
		require.NoError(t, <-waiting, "work beyond the limit runs alone")
		first.Close()
		waiting = begin(t.Context(), received(t, b, 200))
		require.Empty(t, waiting, "a turn is given back only once")
		overLimit.HoldReply(1)
		require.NoError(t, <-waiting, "a client that is slow to read has no turn")
	})
}
