package serve

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"time"

	"simmer/cmd/simmer/internal/flags"
	"simmer/server"
)

// keyPollInterval is how often the files of keys are read. Unlike a watch, that follows swapped links and network mounts.
const keyPollInterval = 250 * time.Millisecond

// followKeys gives the server the keys of its files at each hangup, and when a file has changed.
func followKeys(ctx context.Context, sources flags.KeySources, hangups <-chan os.Signal, polls <-chan time.Time, setKeys func([]string, []server.Person)) {
	taken := sources.Texts()
	previous := taken
	for {
		var texts []flags.KeyText
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			if texts = sources.Read(); len(texts) == 0 {
				slog.Info("SIGHUP has no effect: there is no --keys or --api-key-file to reload")
				continue
			}
		case <-polls:
			texts = sources.Read()
			// A file that is being written may end in half a key, or before a person's limits.
			isSettled := slices.Equal(texts, previous)
			if previous = texts; !isSettled || slices.Equal(texts, taken) {
				continue
			}
		}
		taken = texts
		faults := sources.Update(texts)
		unnamed, people := sources.Current()
		setKeys(unnamed, people)
		for _, fault := range faults {
			slog.Error("a file of keys is not reloaded, so its old keys still hold: " + fault.Error())
		}
		if len(faults) == 0 {
			slog.Info("reloaded the keys", "keys", len(unnamed)+len(people))
		}
	}
}
