package flags

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFolderOfModels(t *testing.T) {
	t.Chdir(t.TempDir())
	for name := range strings.FieldsSeq(`one.gguf notes.txt mmproj-loose.gguf ._one.gguf loose-00001-of-00002.gguf loose-00002-of-00002.gguf
		sees/m.gguf sees/mmproj-F16.gguf split/m-00001-of-00002.gguf split/m-00002-of-00002.gguf empty/README.md`) {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, nil, 0o600))
	}
	found, err := scanModels(".")
	require.NoError(t, err)
	require.Equal(t, map[string]preset{
		"one":   {{"model", "one.gguf"}},
		"loose": {{"model", "loose-00001-of-00002.gguf"}},
		"sees":  {{"model", "sees/m.gguf"}, {"mmproj", "sees/mmproj-F16.gguf"}},
		"split": {{"model", "split/m-00001-of-00002.gguf"}},
	}, found)
}
