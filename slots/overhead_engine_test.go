package slots

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"simmer/llama"
)

// TimedEngine is llama.cpp with the CPU time of its batches counted. It must run on one thread, and each prompt be one batch.
type TimedEngine struct {
	*llama.Context
	// Requested and Idle are in nanoseconds: for requests, and for idle-time prefill.
	Requested, Idle atomic.Int64
}

// StartTimed lets the benchmark of overhead, which imports the server, run a scheduler on the engine.
func StartTimed(b *testing.B, engine *TimedEngine, options Options) *Scheduler {
	scheduler, err := start(engine, options)
	require.NoError(b, err)
	return scheduler
}

func (e *TimedEngine) Decode(spans []llama.Span) error {
	total, began := &e.Idle, threadTime()
	if spans[0].WantLogits {
		total = &e.Requested
	}
	defer func() { total.Add(int64(threadTime() - began)) }()
	return e.Context.Decode(spans)
}

func threadTime() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now); err != nil {
		panic(err)
	}
	return time.Duration(now.Nano())
}
