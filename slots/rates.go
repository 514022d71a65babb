package slots

import (
	"time"

	"simmer/slots/internal/tiers"
)

// rate is a moving average of seconds per unit, weighted by size.
type rate struct{ units, seconds float64 }

func (r *rate) add(units int, elapsed time.Duration) {
	const memory = 0.9
	r.units, r.seconds = r.units*memory+float64(units), r.seconds*memory+elapsed.Seconds()
}

func (r rate) secondsPerUnit() float64 {
	if r.units == 0 {
		return 0
	}
	return r.seconds / r.units
}

// rates is how fast this machine prefills, imports, reads and fetches.
type rates struct{ prefill, imports, reads, fetches rate }

// minPrefillBatch is the smallest batch that runs at about the speed of a prefill.
const minPrefillBatch = 16

func (r *rates) decoded(tokens int, elapsed time.Duration) {
	if tokens >= minPrefillBatch {
		r.prefill.add(tokens, elapsed)
	}
}

// minTimedRestore is the smallest item that says something of large ones. A smaller one's time is fixed costs and waits
// for the CPU, which would be charged to each byte, and make a tier look slower than prefilling.
const minTimedRestore = 16 << 10

func (r *rates) restored(bytes int, importing, reading time.Duration) {
	if bytes < minTimedRestore {
		return
	}
	r.imports.add(bytes, importing)
	if reading > 0 {
		r.reads.add(bytes, reading)
	}
}

// doubtRestores makes a slow tier look faster each time it is passed over, or it would never be measured again.
func (r *rates) doubtRestores() {
	r.imports.seconds *= 0.8
	r.reads.seconds *= 0.8
	r.fetches.seconds *= 0.8
}

func (r *rates) costs() tiers.Costs {
	return tiers.Costs{
		PerToken: r.prefill.secondsPerUnit(), PerByteImport: r.imports.secondsPerUnit(),
		PerByteRead: r.reads.secondsPerUnit(), PerByteFetch: r.fetches.secondsPerUnit(),
	}
}

// backgroundBatch is small, since a batch cannot be interrupted and a request may arrive during it.
func (r *rates) backgroundBatch() int {
	const longest = 50 * time.Millisecond
	if perToken := r.prefill.secondsPerUnit(); perToken > 0 {
		return max(minPrefillBatch, int(min(longest.Seconds()/perToken, 1<<20)))
	}
	return minPrefillBatch
}
