package serve

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/cmd/simmer/internal/flags"
)

func TestABudgetIsTheFlagsOrSuitsTheMachine(t *testing.T) {
	c, err := parseLine("-cram 0")
	require.NoError(t, err)
	require.Zero(t, flags.Budget(c.RAMMiB, defaultRAM))
	require.Positive(t, flags.Budget(c.DiskMiB, func() int64 { return defaultDisk(filepath.Join(t.TempDir(), "not", "yet"), 0, 0) }))
}
