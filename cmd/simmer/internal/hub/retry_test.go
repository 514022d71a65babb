package hub

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARateLimitIsWaitedOut(t *testing.T) {
	for _, c := range []struct {
		header, value string
		// pause is 0 where there is no further attempt.
		pause time.Duration
	}{
		{"RateLimit", `"resolvers";r=0;t=200`, 201 * time.Second},
		{"RateLimit", `"resolvers";r=10;t=200`, time.Second},
		{"Retry-After", "30", 31 * time.Second},
		{"Retry-After", "86400", 86401 * time.Second},
		{"Retry-After", "Sat, 01 Jan 2000 00:20:00 GMT", 1201 * time.Second}, // the test's clock starts at midnight
		{"RateLimit", `"api";r=0;t=20, "resolvers";r=0;t=200`, 201 * time.Second},
		{"X-Error-Code", "EgressLimitReached", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			resp := &http.Response{
				StatusCode: http.StatusTooManyRequests, Header: http.Header{}, Body: http.NoBody,
				Request: httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil),
			}
			resp.Header.Set(c.header, c.value)
			start, retry := time.Now(), backoff{first: time.Second, attempts: 2, report: newReporter(io.Discard)}
			assert.Equal(t, c.pause > 0, retry.again(t.Context(), new(client).refusal(resp)), c)
			assert.Equal(t, c.pause, time.Since(start), c)
		})
	}
}

// inProcess answers requests without a socket, so that the clock of synctest can pass the pauses.
type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	p.ServeHTTP(reply, r)
	response := reply.Result()
	response.Request = r
	return response, nil
}

// limit has the hub answer 429 so many times to the paths that contain part, and ask for an hour each time.
func (h *fakeHub) limit(part string, times int) {
	network := http.DefaultTransport
	h.t.Cleanup(func() { http.DefaultTransport = network })
	http.DefaultTransport = inProcess{http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if times == 0 || !strings.Contains(r.URL.Path, part) {
			h.ServeHTTP(w, r)
			return
		}
		times--
		w.Header().Set("RateLimit", `"api";r=0;t=3600`)
		w.WriteHeader(http.StatusTooManyRequests)
	})}
}

func TestEveryRequestWaitsAsLongAndAsOftenAsTheHubAsks(t *testing.T) {
	for _, part := range []string{"/revision/", "/tree/", "/resolve/"} {
		h := newFakeHub(t, testFile)
		h.limit(part, 7)
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			start := time.Now()
			_, err := Options{}.Model(ctx, testRepo, "")
			assert.ErrorIs(t, err, context.DeadlineExceeded, part)
			assert.Equal(t, time.Minute, time.Since(start), part)

			start = time.Now()
			_, err = Options{Progress: &h.log}.Model(t.Context(), testRepo, "")
			assert.NoError(t, err, part)
			assert.Equal(t, 6*time.Hour, time.Since(start).Round(time.Minute), part)
			assert.Regexp(t, "waiting: .*HTTP 429.*a pause of 1h0m0s", h.log.String())
		})
	}
}

func TestACachedModelDoesNotWaitForALongPause(t *testing.T) {
	for _, part := range []string{"/revision/", "/resolve/"} {
		h := newFakeHub(t, testFile)
		h.limit(part, 0)
		cached := h.requireModel(testRepo, testFile)
		h.moveOn()
		h.limit(part, 1)
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			path, err := Options{}.Model(t.Context(), testRepo, "")
			require.NoError(t, err)
			require.Equal(t, cached, path)
			require.Zero(t, time.Since(start))
		})
	}
}

func TestAHugeFileComesInRanges(t *testing.T) {
	h := newFakeHub(t, testFile)
	h.limits.replyBytes = 1500
	h.requireModel(testRepo, testFile)
	assert.Equal(t, []string{"bytes=0-1499", "bytes=1500-2999", "bytes=3000-"}, h.downloads())
}

func TestTwoVersionsOfAFileAreNotJoined(t *testing.T) {
	for want, change := range map[string]func(http.ResponseWriter, []byte) []byte{
		"changed on the server": func(w http.ResponseWriter, data []byte) []byte { w.Header().Set("Etag", `"2"`); return data },
		"where the listing has": func(_ http.ResponseWriter, data []byte) []byte { return fmt.Append(nil, string(data), "more") },
	} {
		h := newFakeHub(t, testFile)
		h.onFile = func(w http.ResponseWriter, r *http.Request, data []byte, nth int) {
			if w.Header().Set("Etag", `"1"`); nth < 2 {
				sendPrefix(t, w, data, 1000)
			} else {
				serveFile(w, r, change(w, data), nth)
			}
		}
		_, err := Options{}.URL(t.Context(), h.URL+"/org/repo/resolve/"+h.commit+"/"+testFile)
		require.ErrorContains(t, err, want)
	}
}
