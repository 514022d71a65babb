package tests

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// usage is what a server holds, by its own metrics.
type usage struct {
	goroutines, files int
	// goHeap is the part of the resident bytes that Go's heap has, in use or not.
	resident, goHeap int
	// live is the part of the heap that a collection has left.
	live int
	// stored is what the bounded stores outside the cache say that they hold.
	stored int
}

func (u usage) String() string {
	return fmt.Sprintf("%d goroutines, %d files, %.1f MiB resident, %.1f MiB of it Go's heap, %.1f MiB in stores",
		u.goroutines, u.files, float64(u.resident)/(1<<20), float64(u.goHeap)/(1<<20), float64(u.stored)/(1<<20))
}

func awaitRest(p *process) {
	p.AwaitZero("llamacpp:requests_deferred", "llamacpp:requests_processing", "simmer_idle_prefills_pending", "simmer_cache_unsaved")
}

// atRest measures a server that has nothing left to do. A scrape has goroutines of its own, so it takes the least of several.
func atRest(p *process) usage {
	awaitRest(p)
	u := usage{goroutines: p.Metric("go_goroutines"), files: p.Metric("process_open_fds")}
	for range 10 {
		u.goroutines, u.files = min(u.goroutines, p.Metric("go_goroutines")), min(u.files, p.Metric("process_open_fds"))
	}
	u.resident = p.Metric("process_resident_memory_bytes")
	u.goHeap = goHeap(p)
	for _, store := range []string{"requests", "responses", "streams", "explanations", "slots", "templates", "pins"} {
		u.stored += p.Metric(`simmer_memory_bytes{store="` + store + `"}`)
	}
	return u
}

func requireReturnTo(p *process, start usage) {
	deadline := time.Now().Add(hangTime)
	for now := atRest(p); now.goroutines > start.goroutines || now.files > start.files; now = atRest(p) {
		require.True(p.T, time.Now().Before(deadline), "%s, but at the start %s", now, start)
	}
}

// released measures a server that has just had work, once it has given back the memory that this freed, as it does when idle.
func released(p *process) usage {
	const forced, collectionsOfARelease = "go_gc_cycles_forced_gc_cycles_total", 2
	before := p.Metric(forced)
	u := atRest(p)
	// Scrapes make garbage, so there are few of them.
	require.Eventually(p.T, func() bool { return p.Metric(forced) >= before+collectionsOfARelease }, hangTime, time.Second)
	u.goHeap, u.live = goHeap(p), p.Metric("go_memstats_heap_alloc_bytes")
	u.resident = p.figure("status", "VmRSS:", 0) << 10
	return u
}

func goHeap(p *process) int {
	return p.Metric("go_memstats_heap_sys_bytes") - p.Metric("go_memstats_heap_released_bytes")
}

// requireLevelMemory holds the last third of a soak to 10% of growth, and all but Go's heap to 10% above the start, which has
// the model and the pool, plus the budget. The heap is held to what the stores say they have, since their bounds would hide a leak of hundreds of MiB.
func requireLevelMemory(t *testing.T, start usage, phases []usage) {
	const budget = soakRAMMiB << 20
	earlier, end := phases[len(phases)*2/3], phases[len(phases)-1]
	growth := float64(end.resident) / float64(earlier.resident)
	outsideHeap := float64(end.resident-end.goHeap) / float64(start.resident-start.goHeap+budget)
	heap := float64(end.live) / float64(start.live+end.stored)
	t.Logf("resident memory is %.3f of that at two thirds; outside Go's heap %.3f of the start plus the budget; the live heap %.3f of the start plus the stores",
		growth, outsideHeap, heap)
	assert.Less(t, growth, 1.1)
	assert.Less(t, outsideHeap, 1.1)
	assert.Less(t, heap, 1.1)
}
