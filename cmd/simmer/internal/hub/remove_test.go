package hub

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRemovingAQuantKeepsWhatOthersUse(t *testing.T) {
	const projector = "mmproj-F16.gguf"
	h := newFakeHub(t, testFile, splitParts[0], splitParts[1], projector)
	h.requireModel("org/repo:Q8_0", splitParts[0])
	h.requireModel("org/repo:Q4_K_M", testFile)
	_, err := Options{}.Files(t.Context(), testRepo, "", Sidecars{Projector: true})
	require.NoError(t, err)
	writeFile(t, h.cache.snapshotPath(h.commit, "config.json"), nil)
	requireLeft := func(blobs int, paths ...string) {
		t.Helper()
		entries, err := os.ReadDir(h.cache.blobPath(""))
		require.NoError(t, err)
		require.Len(t, entries, blobs)
		require.Equal(t, paths, h.cache.paths(h.commit))
	}

	require.ErrorContains(t, Remove(testRepo, ""), "is not in")
	require.NoError(t, Remove("org/repo:Q8_0", ""))
	requireLeft(2, "config.json", testFile, projector)
	name, sidecars := Describe(testRepo, "")
	require.Equal(t, "org/repo:Q4_K_M", name)
	require.Equal(t, []string{"mmproj"}, sidecars)

	require.NoError(t, Remove(name, ProjectorKind))
	requireLeft(1, "config.json", testFile)
	_, err = Options{}.Files(t.Context(), testRepo, "", Sidecars{Projector: true})
	require.NoError(t, err)
	require.NoError(t, Remove(name, ""))
	requireLeft(0, "config.json")
}

func TestAPartialFileThatIsBeingWrittenIsKept(t *testing.T) {
	h := newFakeHub(t, testFile)
	partial := h.testBlobPath() + ".incomplete"
	writeFile(t, partial, []byte("some"))
	lock, err := h.cache.lock(t.Context(), sha256Hex(h.files[testFile]), func() {})
	require.NoError(t, err)
	require.NoError(t, DropPartial(testRepo, []string{sha256Hex(h.files[testFile])}))
	require.FileExists(t, partial)
	require.NoError(t, lock.Unlock())
	require.NoError(t, DropPartial(testRepo, []string{sha256Hex(h.files[testFile])}))
	require.NoFileExists(t, partial)
}
