package serve

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/cmd/simmer/internal/flags"
	"simmer/server"
)

func TestAHalfWrittenFileOfKeysIsNotTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "keys")
		write := func(text string) { require.NoError(t, os.WriteFile(file, []byte(text), 0o600)) }
		write("first")
		c, err := flags.Parse([]string{"--api-key-file", file}, func(string) string { return "" })
		require.NoError(t, err)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		hangups, polls := make(chan os.Signal), make(chan time.Time)
		var taken []string
		go followKeys(ctx, c.Keys, hangups, polls, func(keys []string, _ []server.Person) { taken = append(taken, keys...) })

		for _, text := range []string{"first", "sec", "second", "second", "second"} {
			write(text)
			polls <- time.Now()
			synctest.Wait()
		}
		write("third")
		hangups <- syscall.SIGHUP
		synctest.Wait()
		require.Equal(t, []string{"second", "third"}, taken)
	})
}
