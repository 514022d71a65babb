package slots

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestASmallItemsDelayIsNotChargedToLargeOnes(t *testing.T) {
	var r rates
	r.restored(2<<10, 20*time.Millisecond, 20*time.Millisecond)
	require.Zero(t, r.costs())
	r.restored(1<<20, time.Second, 0)
	require.InEpsilon(t, 1.0/(1<<20), r.costs().PerByteImport, 1e-9)
}
