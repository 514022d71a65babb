package hub

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	testRepo  = "org/repo"
	testFile  = "m-Q4_K_M.gguf"
	fileBytes = 4000
)

// fakeHub serves testRepo, two entries to a page. Change it only between fetches.
type fakeHub struct {
	*httptest.Server
	t          *testing.T
	commit     string
	files      map[string][]byte
	cache      repoCache
	limits     patience
	log        bytes.Buffer
	onTerminal bool

	onAPI  http.HandlerFunc // replaces the API when set
	onFile fileHandler
	blobOf func([]byte) string

	mu     sync.Mutex
	ranges []string // the Range header of each download
}

// fileHandler answers the nth download, counted from 0.
type fileHandler func(w http.ResponseWriter, r *http.Request, data []byte, nth int)

func serveFile(w http.ResponseWriter, r *http.Request, data []byte, _ int) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
}

func sha256Hex(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func clearEnvironment(t *testing.T) {
	for _, name := range strings.Fields(`MODEL_ENDPOINT HF_ENDPOINT HF_TOKEN HF_TOKEN_PATH HF_HOME HF_HUB_CACHE
		HUGGINGFACE_HUB_CACHE LLAMA_CACHE XDG_CACHE_HOME HF_HUB_OFFLINE TRANSFORMERS_OFFLINE
		HUGGING_FACE_HUB_TOKEN HF_HUB_DISABLE_IMPLICIT_TOKEN`) {
		t.Setenv(name, "")
	}
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
}

func newFakeHub(t *testing.T, paths ...string) *fakeHub {
	cacheDir := t.TempDir()
	h := &fakeHub{
		t: t, commit: strings.Repeat("a", 40), files: map[string][]byte{},
		cache: newRepoCache(cacheDir, testRepo), onFile: serveFile, blobOf: sha256Hex,
		limits: patience{listing: time.Minute, cachedListing: time.Minute, stall: time.Minute, firstBackoff: time.Millisecond, attempts: 3, replyBytes: fileBytes},
	}
	for _, path := range paths {
		h.files[path] = []byte("GGUF")
		for i := 0; len(h.files[path]) < fileBytes; i++ {
			h.files[path] = fmt.Appendf(h.files[path], "%s %d ", path, i)
		}
		h.files[path] = h.files[path][:fileBytes]
	}
	h.Server = httptest.NewServer(h)
	t.Cleanup(h.Close)
	clearEnvironment(t)
	t.Setenv("HF_ENDPOINT", h.URL)
	t.Setenv("HF_HUB_CACHE", cacheDir)
	return h
}

func (h *fakeHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path, isFile := strings.CutPrefix(r.URL.Path, "/org/repo/resolve/"+h.commit+"/")
	switch {
	case isFile:
		h.mu.Lock()
		nth := len(h.ranges)
		h.ranges = append(h.ranges, r.Header.Get("Range"))
		h.mu.Unlock()
		h.onFile(w, r, h.files[path], nth)
	case h.onAPI != nil:
		h.onAPI(w, r)
	case path == "/api/models/org/repo/revision/main":
		assert.NoError(h.t, json.NewEncoder(w).Encode(map[string]string{"sha": h.commit}))
	case path == "/api/models/org/repo/tree/"+h.commit && r.FormValue("recursive") == "true":
		h.serveTree(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (h *fakeHub) serveTree(w http.ResponseWriter, r *http.Request) {
	cursor, _ := strconv.Atoi(r.FormValue("cursor")) // 0 on the first page
	paths := slices.Sorted(maps.Keys(h.files))[cursor:]
	if len(paths) > 2 {
		paths = paths[:2]
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?recursive=true&cursor=%d>; rel="next"`, h.URL, r.URL.Path, cursor+2))
	}
	entries := []map[string]any{{"type": "directory", "path": "dir-Q4_K_M.gguf"}}
	for _, path := range paths {
		entries = append(entries, map[string]any{
			"type": "file", "path": path, "size": len(h.files[path]), "oid": strings.Repeat("0", 40),
			"lfs": map[string]any{"oid": h.blobOf(h.files[path])},
		})
	}
	assert.NoError(h.t, json.NewEncoder(w).Encode(entries))
}

func (h *fakeHub) downloads() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.ranges)
}

func (h *fakeHub) fetch(spec string) (string, error) {
	f, quant, err := Options{Progress: &h.log}.fetcher(spec)
	if err != nil {
		return "", err
	}
	f.limits, f.client.limits, f.report.isTerminal = h.limits, h.limits, h.onTerminal
	files, err := f.model(h.t.Context(), quant, "", Sidecars{})
	return files.Model, err
}

// requireModel fetches spec, and checks that the result holds the Hub's file want.
func (h *fakeHub) requireModel(spec, want string) string {
	h.t.Helper()
	path, err := h.fetch(spec)
	require.NoError(h.t, err)
	data, err := os.ReadFile(path)
	require.NoError(h.t, err)
	require.Equal(h.t, string(h.files[want]), string(data))
	return path
}

func (h *fakeHub) requireFailure(spec, want string) {
	h.t.Helper()
	_, err := h.fetch(spec)
	require.ErrorContains(h.t, err, want)
	require.NotContains(h.t, err.Error(), "\n")
}

func (h *fakeHub) testBlobPath() string { return h.cache.blobPath(sha256Hex(h.files[testFile])) }

// revise changes every file, and keeps its size.
func (h *fakeHub) revise() {
	for path, data := range h.files {
		h.files[path] = append(slices.Clone(data[:fileBytes-1]), data[fileBytes-1]+1)
	}
}

// moveOn makes a new commit, in which every file has changed.
func (h *fakeHub) moveOn() {
	h.revise()
	h.commit = digest(h.commit)
}

// quickRetries shortens the backoff of the exported methods.
func quickRetries(t *testing.T) {
	first := defaultPatience.firstBackoff
	t.Cleanup(func() { defaultPatience.firstBackoff = first })
	defaultPatience.firstBackoff = time.Microsecond
}

// Model is Files without sidecars.
func (o Options) Model(ctx context.Context, spec, file string) (string, error) {
	files, err := o.Files(ctx, spec, file, Sidecars{})
	return files.Model, err
}
