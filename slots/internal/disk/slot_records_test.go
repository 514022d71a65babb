package disk

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGuestsRecordsAreBoundedApartFromTheOthers(t *testing.T) {
	folder := openQuietly(t, t.TempDir())
	defer folder.Close()
	require.NoError(t, folder.WriteSlot(SlotName{}, Header{}, someState))
	for _, run := range []struct{ records, size int }{{100, 1}, {8, 3 << 20}} {
		var last SlotName
		for i := range run.records {
			last = SlotName{Group: SlotGroup{ID: Name{byte(i)}, IsGuest: true}}
			require.NoError(t, folder.WriteSlot(last, Header{}, make([]byte, run.size)))
		}
		paths, err := folder.slotPaths()
		require.NoError(t, err)
		var bytes int64
		for _, path := range paths {
			info, err := os.Stat(path)
			require.NoError(t, err)
			bytes += info.Size()
		}
		require.LessOrEqual(t, bytes, int64(maxGuestSlotBytes))
		require.LessOrEqual(t, len(paths), 1+maxGuestSlotBytes/minSlotBytes)
		require.FileExists(t, folder.slotPath(last))
	}
	content, _, err := folder.ReadSlot(SlotName{})
	require.NoError(t, err)
	require.Equal(t, someState, content)
}
