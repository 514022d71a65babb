package llama

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFileThatIsReplacedAsItLoadsIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "adapter.gguf")
	require.NoError(t, os.WriteFile(path, []byte("old"), 0o600))
	require.NoError(t, os.WriteFile(path+".new", []byte("new"), 0o600))
	checkUnchanged := watchFile(path)
	require.NoError(t, checkUnchanged())
	require.NoError(t, os.Rename(path+".new", path))
	require.ErrorContains(t, checkUnchanged(), "changed while it was being loaded")
}
