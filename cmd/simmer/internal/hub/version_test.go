package hub

import (
	"bytes"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	january  = "Mon, 01 Jan 2024 00:00:00 GMT"
	february = "Thu, 01 Feb 2024 00:00:00 GMT"
)

func (h *fakeHub) address(file string) string {
	return h.URL + "/org/repo/resolve/" + h.commit + "/" + file
}

// serveRange honours Range, and ignores If-Range.
func serveRange(w http.ResponseWriter, r *http.Request, data []byte) {
	r.Header.Del("If-Range")
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
}

func TestACutDownloadIsNeverJoinedToAnotherFile(t *testing.T) {
	type headers = map[string]string
	for name, c := range map[string]struct {
		before, after headers
		fails         bool
	}{
		"a date":                    {headers{"Last-Modified": january}, headers{"Last-Modified": february}, true},
		"a date, and then none":     {headers{"Last-Modified": january}, nil, true},
		"a date within the second":  {headers{"Last-Modified": january, "Date": january}, headers{"Last-Modified": january}, false},
		"no validator":              {nil, nil, false},
		"a weak ETag":               {headers{"Etag": `W/"1"`}, headers{"Etag": `W/"1"`}, false},
		"a weak ETag beside a date": {headers{"Etag": `W/"1"`, "Last-Modified": january}, headers{"Etag": `W/"1"`, "Last-Modified": february}, true},
		"an ETag, and then none":    {headers{"Etag": `"1"`}, nil, true},
	} {
		t.Run(name, func(t *testing.T) {
			h := newFakeHub(t, testFile)
			quickRetries(t)
			changed := bytes.ReplaceAll(h.files[testFile], []byte("m-"), []byte("n-"))
			h.onFile = func(w http.ResponseWriter, r *http.Request, data []byte, nth int) {
				validators := c.before
				if nth >= 2 { // after the listing and the first attempt
					validators = c.after
				}
				for name, value := range validators {
					w.Header().Set(name, value)
				}
				if nth < 2 {
					sendPrefix(t, w, data, 1000)
				} else {
					serveRange(w, r, changed)
				}
			}
			path, err := Options{}.URL(t.Context(), h.address(testFile))
			if c.fails {
				require.ErrorContains(t, err, "changed on the server")
				path, err = Options{}.URL(t.Context(), h.address(testFile))
			}
			require.NoError(t, err)
			got, err := os.ReadFile(path)
			require.NoError(t, err)
			require.True(t, bytes.Equal(changed, got), "the file is a splice")
		})
	}
}

func TestALaterRunResumesOnlyWhatAValidatorVouchesFor(t *testing.T) {
	for name, c := range map[string]struct {
		modified, date string
		lastRange      string
	}{
		"an old date":    {january, february, "bytes=1000-"},
		"a date too new": {january, january, ""},
		"no date":        {"", february, ""},
	} {
		t.Run(name, func(t *testing.T) {
			h := newFakeHub(t, testFile)
			quickRetries(t)
			h.onFile = func(w http.ResponseWriter, _ *http.Request, data []byte, _ int) {
				w.Header().Set("Last-Modified", c.modified)
				w.Header().Set("Date", c.date)
				sendPrefix(t, w, data, 1000)
			}
			_, err := Options{}.URL(t.Context(), h.address(testFile))
			require.ErrorContains(t, err, "connection lost")

			h.onFile = func(w http.ResponseWriter, r *http.Request, data []byte, _ int) {
				w.Header().Set("Last-Modified", c.modified)
				serveRange(w, r, data)
			}
			path, err := Options{}.URL(t.Context(), h.address(testFile))
			require.NoError(t, err)
			h.requireContent(testFile, path)
			require.Equal(t, c.lastRange, h.downloads()[len(h.downloads())-1])
		})
	}
}

func TestPartsAtAURLAreOfOneVersion(t *testing.T) {
	parts := partsOf("m-00001-of-00002.gguf")
	h := newFakeHub(t, parts...)
	h.onFile = func(w http.ResponseWriter, r *http.Request, data []byte, nth int) {
		if w.Header().Set("Last-Modified", january); nth >= 3 { // both are listed, and the first has come
			w.Header().Set("Last-Modified", february)
		}
		serveRange(w, r, data)
	}
	_, err := Options{}.URL(t.Context(), h.address(parts[0]))
	require.ErrorContains(t, err, "changed on the server")
}
