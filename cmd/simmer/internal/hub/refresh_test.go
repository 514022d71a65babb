package hub

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const testProjector = "mmproj-F16.gguf"

// refuseFile has the hub serve all files but one.
func (h *fakeHub) refuseFile(file string) {
	h.onFile = func(w http.ResponseWriter, r *http.Request, data []byte, nth int) {
		if strings.HasSuffix(r.URL.Path, "/"+file) {
			w.WriteHeader(http.StatusForbidden)
		} else {
			serveFile(w, r, data, nth)
		}
	}
}

func TestALoginPageDoesNotReplaceACachedURL(t *testing.T) {
	page := bytes.Repeat([]byte("<p>"), fileBytes)
	for name, c := range map[string]struct{ size, from int }{"at once": {100, 2}, "of the file's size": {fileBytes, 2}, "after the listing": {fileBytes, 3}} {
		t.Run(name, func(t *testing.T) {
			h := newFakeHub(t, testFile)
			h.onFile = func(w http.ResponseWriter, r *http.Request, data []byte, nth int) {
				if nth >= 2 {
					w.Header().Set("Etag", `"new"`)
				}
				if nth >= c.from {
					data = page[:c.size]
				}
				serveFile(w, r, data, nth)
			}
			for _, options := range []Options{{}, {Progress: &h.log}, {Offline: true}} {
				path, err := options.URL(t.Context(), h.address(testFile))
				require.NoError(t, err)
				h.requireContent(testFile, path)
			}
			require.Regexp(t, "using the cached model: .*login page", h.log.String())

			target := filepath.Join(t.TempDir(), "m.gguf")
			require.ErrorContains(t, Options{}.SaveURL(t.Context(), h.address(testFile), target), "login page")
			require.NoFileExists(t, target)
		})
	}
}

func TestAFailedDownloadLeavesTheCachedRevisionServing(t *testing.T) {
	for _, failing := range []string{splitParts[0], splitParts[1], testProjector} {
		t.Run(failing, func(t *testing.T) {
			h := newFakeHub(t, splitParts[0], splitParts[1], testProjector)
			cached, err := Options{}.Files(t.Context(), testRepo, "", Sidecars{Projector: true})
			require.NoError(t, err)
			h.moveOn()
			h.refuseFile(failing)
			// This may bring the new weights, which have no projector yet.
			_, err = Options{}.Model(t.Context(), testRepo, "")
			require.NoError(t, err)
			for _, options := range []Options{{Progress: &h.log}, {Offline: true}} {
				files, err := options.Files(t.Context(), testRepo, "", Sidecars{Projector: true})
				require.NoError(t, err)
				require.Equal(t, cached, files)
			}
			require.Regexp(t, "using the cached model: .*HTTP 403", h.log.String())
			_, err = Options{MustDownload: true}.Files(t.Context(), testRepo, "", Sidecars{Projector: true})
			require.ErrorContains(t, err, "HTTP 403")

			h.onFile = serveFile
			files, err := Options{}.Files(t.Context(), testRepo, "", Sidecars{Projector: true})
			require.NoError(t, err)
			h.requireContent(splitParts[0], files.Model)
			h.requireContent(testProjector, files.Projector)
		})
	}
}

func TestAModelThatLeftTheRepoKeepsServing(t *testing.T) {
	h := newFakeHub(t, testFile, "README.md")
	cached := h.requireModel(testRepo, testFile)
	h.moveOn()
	delete(h.files, testFile)
	path, err := h.fetch(testRepo)
	require.NoError(t, err)
	require.Equal(t, cached, path)
}

func TestAFailedLookupDoesNotDropTheProjector(t *testing.T) {
	h := newFakeHub(t, testFile, testProjector)
	h.requireModel(testRepo, testFile)
	h.onAPI = http.NotFound
	_, err := Options{}.Files(t.Context(), testRepo, "", Sidecars{Projector: true})
	require.ErrorContains(t, err, "--no-mmproj")
	h.requireModel(testRepo, testFile)

	startsWithAWarning := func(options Options) {
		h.log.Reset()
		options.Progress = &h.log
		files, err := options.Files(t.Context(), testRepo, "", Sidecars{Projector: true})
		require.NoError(t, err)
		h.requireContent(testFile, files.Model)
		require.Contains(t, h.log.String(), "warning: the model takes no images")
	}
	startsWithAWarning(Options{Offline: true})
	// Another program's download does not tell a vision model from a text model.
	require.NoError(t, os.RemoveAll(filepath.Join(h.cache.dir, "simmer")))
	startsWithAWarning(Options{})
}
