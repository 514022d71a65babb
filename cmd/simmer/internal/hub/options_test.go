package hub

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func (h *fakeHub) requireContent(want, path string) {
	h.t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(h.t, err)
	require.Equal(h.t, string(h.files[want]), string(data))
}

func TestANamedFileWithAToken(t *testing.T) {
	h := newFakeHub(t, splitParts[0], splitParts[1], testFile)
	t.Setenv("HF_TOKEN", "old")
	h.onFile = func(w http.ResponseWriter, r *http.Request, data []byte, nth int) {
		if r.Header.Get("Authorization") == "Bearer new" {
			serveFile(w, r, data, nth)
		} else {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}
	_, err := Options{Offline: true}.Model(t.Context(), testRepo, splitParts[1])
	require.ErrorContains(t, err, "--offline")
	_, err = Options{}.Model(t.Context(), testRepo, "other.gguf")
	require.ErrorContains(t, err, "no file other.gguf")
	for _, options := range []Options{{Token: "new"}, {Offline: true}} {
		path, err := options.Model(t.Context(), testRepo+":Q4_K_M", splitParts[1])
		require.NoError(t, err)
		h.requireContent(splitParts[0], path)
	}
	require.Len(t, h.downloads(), 2)
	cached, err := Cached()
	require.NoError(t, err)
	require.Equal(t, []string{"org/repo:Q8_0"}, cached)
}

func TestTheProjectorNearestToTheModel(t *testing.T) {
	h := newFakeHub(t, testFile, "m-F16.gguf", "big/m-Q6_K.gguf", "big/mmproj-F32.gguf", "mmproj-m-F16.gguf", "mmproj-m-Q8_0.gguf")
	for quant, want := range map[string]string{"": "mmproj-m-Q8_0.gguf", ":f16": "mmproj-m-F16.gguf", ":q6_k": "big/mmproj-F32.gguf"} {
		for _, options := range []Options{{}, {Offline: true}} {
			files, err := options.Files(t.Context(), testRepo+quant, "", Sidecars{Projector: true})
			require.NoError(t, err)
			h.requireContent(want, files.Projector)
		}
	}
}

func TestNoProjectorIsNoError(t *testing.T) {
	h := newFakeHub(t, testFile)
	for _, api := range []http.HandlerFunc{nil, http.NotFound} {
		h.onAPI = api
		files, err := Options{Progress: &h.log}.Files(t.Context(), testRepo, "", Sidecars{Projector: true})
		require.NoError(t, err)
		require.Empty(t, files.Projector)
	}
	require.NotContains(t, h.log.String(), "projector")
}

func TestAURLIsFetchedAgainOnlyIfItChanged(t *testing.T) {
	h := newFakeHub(t, testFile)
	h.onFile = func(w http.ResponseWriter, r *http.Request, data []byte, nth int) {
		w.Header().Set("ETag", `"`+sha256Hex(data)+`"`)
		serveFile(w, r, data, nth)
	}
	requests := func(options Options) int {
		before := len(h.downloads())
		path, err := options.URL(t.Context(), h.URL+"/org/repo/resolve/"+h.commit+"/"+testFile+"?download=true")
		require.NoError(t, err)
		require.Equal(t, testFile, filepath.Base(path))
		h.requireContent(testFile, path)
		return len(h.downloads()) - before
	}
	require.Equal(t, 2, requests(Options{}))
	require.Equal(t, 1, requests(Options{}))
	h.revise()
	require.Equal(t, 2, requests(Options{}))
	require.Equal(t, 0, requests(Options{Offline: true}))

	_, err := Options{}.URL(t.Context(), h.URL+"/m.gguf?secret")
	require.ErrorContains(t, err, "not found")
	require.NotContains(t, err.Error(), "secret")
	_, err = Options{}.URL(t.Context(), "m.gguf")
	require.ErrorContains(t, err, "http or https")
}

func TestASplitURLSavedToAPath(t *testing.T) {
	parts, dir := partsOf("m-00001-of-00002.gguf"), t.TempDir()
	h := newFakeHub(t, parts...)
	targets := partsOf(filepath.Join(dir, "mine-00001-of-00002.gguf"))
	for range 2 {
		require.NoError(t, Options{}.SaveURL(t.Context(), h.URL+"/org/repo/resolve/"+h.commit+"/"+parts[0], targets[0]))
		require.Len(t, h.downloads(), 4)
	}
	left, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	require.Equal(t, targets, left)
	h.requireContent(parts[1], targets[1])
}
