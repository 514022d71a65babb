package hub

import (
	"context"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const testHead = "mtp-m-Q4_0.gguf"

var anyHead = Sidecars{Heads: HeadKinds}

func TestPickHead(t *testing.T) {
	for _, c := range []struct{ paths, weights, kinds, want string }{
		{"dflash-m-Q4_0.gguf mtp-m-F16.gguf", testFile, "mtp dflash", "mtp-m-F16.gguf"},
		{"dflash-m-Q4_0.gguf mtp-m-F16.gguf", testFile, "eagle3 dflash mtp", "dflash-m-Q4_0.gguf"},
		{"mtp-m-BF16.gguf mtp-m-Q5_0.gguf mtp-m-Q8_0.gguf", testFile, "mtp", "mtp-m-Q5_0.gguf"},
		{"mtp-m-Q4_0.gguf mtp-m-Q4_K_M.gguf", testFile, "mtp", "mtp-m-Q4_K_M.gguf"},
		{"a/mtp-m-F16.gguf b/mtp-m-Q4_K_M.gguf mtp-m-Q4_K_M.gguf", "a/" + testFile, "mtp", "a/mtp-m-F16.gguf"},
		{"mtp-m-00001-of-00002.gguf mtp-m-00002-of-00002.gguf", testFile, "mtp", "mtp-m-00001-of-00002.gguf mtp-m-00002-of-00002.gguf"},
		{"dspark-m.gguf mmproj-mtp-m.gguf mtp-m.imatrix.gguf mtp-m.md mtp-m-00001-of-00002.gguf", testFile, "mtp dflash eagle3", ""},
		{testHead, testFile, "", ""},
	} {
		assert.Equal(t, c.want, strings.Join(pickHead(strings.Fields(c.paths), c.weights, strings.Fields(c.kinds)), " "), c)
	}
}

func TestAModelStartsWithoutItsHeadAndGetsItLater(t *testing.T) {
	h := newFakeHub(t, testFile, testHead, "eagle3-m-Q4_0.gguf")
	startsWithAWarning := func(options Options) {
		t.Helper()
		h.log.Reset()
		options.Progress = &h.log
		files, err := options.Files(t.Context(), testRepo, "", anyHead)
		require.NoError(t, err)
		h.requireContent(testFile, files.Model)
		require.Empty(t, files.Head)
		require.Contains(t, h.log.String(), "without its draft head")
	}
	// In the second round, the head of the first revision must not go with the new weights.
	for range 2 {
		h.refuseFile(testHead)
		startsWithAWarning(Options{})
		startsWithAWarning(Options{Offline: true})
		_, err := Options{MustDownload: true}.Files(t.Context(), testRepo, "", anyHead)
		require.ErrorContains(t, err, "HTTP 403")
		h.onAPI = http.NotFound
		startsWithAWarning(Options{})

		h.onFile = serveFile
		before := len(h.downloads())
		for _, api := range []http.HandlerFunc{nil, http.NotFound, nil} {
			h.onAPI = api
			files, err := Options{}.Files(t.Context(), testRepo, "", anyHead)
			require.NoError(t, err)
			h.requireContent(testHead, files.Head)
		}
		require.Len(t, h.downloads(), before+1)
		h.moveOn()
	}
	files, err := Options{Offline: true}.Files(t.Context(), testRepo, "", Sidecars{})
	require.NoError(t, err)
	require.Empty(t, files.Head)
}

func TestAnInterruptedHeadEndsTheStart(t *testing.T) {
	h := newFakeHub(t, testFile, testHead)
	h.requireModel(testRepo, testFile)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Options{OnPartial: func(string) { cancel() }}.Files(ctx, testRepo, "", anyHead)
	require.ErrorIs(t, err, context.Canceled)
}

func TestARepoToDraftWithGivesItsHeadOrElseItsModel(t *testing.T) {
	for name, c := range map[string]struct{ paths, quant, file, kinds, model, head string }{
		"both":          {paths: testFile + " mtp-m-F16.gguf " + testHead, kinds: "mtp", head: testHead},
		"only heads":    {paths: "dflash-m-Q4_0.gguf dflash-m-Q8_0.gguf", quant: ":q8_0", kinds: "mtp dflash", head: "dflash-m-Q8_0.gguf"},
		"in a folder":   {paths: "a/" + testFile + " a/" + testHead, kinds: "mtp", head: "a/" + testHead},
		"only a model":  {paths: testFile, kinds: "mtp", model: testFile},
		"another kind":  {paths: testFile + " " + testHead, kinds: "eagle3", model: testFile},
		"a file, named": {paths: testFile + " " + testHead, file: testFile, kinds: "mtp", model: testFile},
	} {
		t.Run(name, func(t *testing.T) {
			h := newFakeHub(t, strings.Fields(c.paths)...)
			want := Files{Model: h.cache.snapshotPath(h.commit, c.model)}
			if c.head != "" {
				want = Files{Head: h.cache.snapshotPath(h.commit, c.head)}
			}
			for _, options := range []Options{{}, {Offline: true}} {
				files, err := options.Draft(t.Context(), testRepo+c.quant, c.file, strings.Fields(c.kinds))
				require.NoError(t, err)
				require.Equal(t, want, files)
			}
			require.Equal(t, []string{c.model + c.head}, h.cache.paths(h.commit))
		})
	}
}

func TestAHeadIsRemovedWithTheLastModelThatUsesIt(t *testing.T) {
	h := newFakeHub(t, testFile, "m-Q5_0.gguf", "m-Q8_0.gguf", testHead, "mtp-m-Q8_0.gguf", testProjector)
	pull := func(quant string) {
		_, err := Options{}.Files(t.Context(), testRepo+quant, "", Sidecars{Projector: true, Heads: HeadKinds})
		require.NoError(t, err)
	}
	for _, quant := range []string{":Q4_K_M", ":Q5_0", ":Q8_0"} {
		pull(quant)
	}
	require.NoError(t, Remove("org/repo:Q8_0", ""))
	require.NoError(t, Remove("org/repo:Q5_0", ""))
	require.Equal(t, []string{testFile, testProjector, testHead}, h.cache.paths(h.commit))
	name, sidecars := Describe(testRepo, "")
	require.Equal(t, []string{"mmproj", "mtp"}, sidecars)

	require.NoError(t, Remove(name, "mtp"))
	require.Equal(t, []string{testFile, testProjector}, h.cache.paths(h.commit))
	pull("")
	require.NoError(t, Remove(name, ""))
	blobs, err := os.ReadDir(h.cache.blobPath(""))
	require.NoError(t, err)
	require.Empty(t, blobs)
}
