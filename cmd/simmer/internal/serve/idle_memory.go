package serve

import (
	"context"
	"runtime"
	"runtime/debug"
	"time"

	"simmer/llama"
)

// quietTime is longer than most of an agent's pauses between two requests, which would only take the memory again.
const quietTime = 3 * time.Second

// afterEachBusySpell calls do once the server has gone quiet, until the context ends.
func afterEachBusySpell(ctx context.Context, activity func() (ended int64, busy bool), do func()) {
	var seen, doneAt int64
	for ticks := time.Tick(quietTime); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		ended, busy := activity()
		if !busy && ended == seen && ended != doneAt {
			do()
			doneAt = ended
		}
		seen = ended
	}
}

// releaseMemory keeps a server from staying at the size of its busiest moment: Go's collector keeps
// as much room again as is in use, and an idle process hardly collects.
func releaseMemory() {
	// Pooled buffers survive one collection.
	runtime.GC()
	debug.FreeOSMemory()
	llama.TrimHeap()
}
