package llama

import (
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// make test-gpu relies on this one to show that the others, which load their models alike, ran on the device.
func TestTheWeightsAndThePoolAreOnAGPU(t *testing.T) {
	if len(defaultDevices()) == 0 {
		t.Skip("there is no GPU")
	}
	testkit.EachKind(t, func(t *testing.T, kind string) {
		model := loadModel(t, kind)
		context, err := model.NewContext(ContextOptions{Size: 4096, Threads: 1})
		require.NoError(t, err)
		defer context.Close()
		t.Logf("weights: %s; pool: %s", model.Placement(), context.Placement())
		require.Contains(t, model.buffers, "MiB on ")
		require.Contains(t, context.Placement(), "MiB on ")
		require.NotContains(t, context.Placement(), "RAM")
	})
}
