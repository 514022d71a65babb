package plan

import (
	"cmp"
	"time"

	"simmer/slots/internal/prefix"
)

// costs is what this machine has been measured to take.
type costs struct {
	// prefill is by the token, and the others by the byte.
	prefill, imports, exports, reads, fetches rate
	chunks                                    chunkCost
	// streamStep is a batch of streams alone.
	streamStep      timing
	lastBatch       time.Duration
	checkpointBytes int
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// rate is a moving average, weighted by size. It is 0 until it has been measured.
type rate struct{ units, seconds float64 }

func (r *rate) add(units int, elapsed time.Duration) {
	const memory = 0.9
	r.units = r.units*memory + float64(units)
	r.seconds = r.seconds*memory + elapsed.Seconds()
}

// of is the seconds that so many units take.
func (r rate) of(units int) float64 { return float64(units) * r.seconds / cmp.Or(r.units, 1) }

// within is the units that fit in a time.
func (r rate) within(limit time.Duration) int {
	if r.seconds == 0 {
		return 0
	}
	return int(min(limit.Seconds()/r.of(1), 1<<40))
}

// timing is the last two of a measurement. Noise only ever adds to one, so the lower is believed.
type timing [2]float64

func (t *timing) add(sample float64) { *t = timing{sample, cmp.Or(t[0], sample)} }
func (t *timing) value() float64     { return min(t[0], t[1]) }

// minPrefillBatch is the smallest batch that runs at about the speed of a prefill.
const minPrefillBatch = 16

func (c *costs) decoded(batch *Decode, elapsed time.Duration) {
	if batch.prefills == 0 {
		c.streamStep.add(elapsed.Seconds())
		return
	}
	tokens, longest := batch.tokens(), batch.Spans[0]
	for _, span := range batch.Spans {
		if span.To-span.From > longest.To-longest.From {
			longest = span
		}
	}
	if tokens >= minPrefillBatch {
		c.prefill.add(tokens, elapsed)
	}
	c.chunks.decoded(tokens, longest.From, elapsed)
}

func (c *costs) imported(item Copy) {
	// A smaller item's time is fixed costs and waits for the CPU, which would make a tier look slower than prefilling.
	const leastBytes = 16 << 10
	if item.Bytes < leastBytes {
		return
	}
	c.imports.add(item.Bytes, item.InEngine)
	switch item.Tier {
	case TierDisk:
		c.reads.add(item.Bytes, item.InTier)
	case TierRemote:
		c.fetches.add(item.Bytes, item.InTier)
	}
}

// doubtRestores makes a slow tier look faster each time it is passed over, or it would never be measured again.
func (c *costs) doubtRestores() {
	for _, r := range []*rate{&c.imports, &c.reads, &c.fetches} {
		r.seconds *= 0.8
	}
}

func (c *costs) ofRestores() prefix.Costs {
	return prefix.Costs{PerToken: c.prefill.of(1), PerByteImport: c.imports.of(1), PerByteRead: c.reads.of(1), PerByteFetch: c.fetches.of(1)}
}

// fetchAllowance is what recomputing so many tokens would take.
func (c *costs) fetchAllowance(tokens int) time.Duration {
	const untilMeasured = 0.002
	return seconds(float64(tokens) * cmp.Or(c.prefill.of(1), untilMeasured))
}

// idleBatch is small, since a batch cannot be interrupted and a request may arrive during it.
func (c *costs) idleBatch() int { return max(minPrefillBatch, c.prefill.within(50*time.Millisecond)) }

const (
	// smallestChunk is where the CPU's attention kernel for prefills begins.
	smallestChunk = 64
	// streamPause is how long a stream should wait for another's prefill before each token.
	streamPause = 100 * time.Millisecond
	// chunkWaste is how much dearer a token of that prefill may be made to that end.
	chunkWaste = 1.5
	// attentionDepth is about the depth at which a token's attention costs as much as its other layers do.
	attentionDepth = 8192
)

// chunkCost predicts the time of a prefill's next batch from the last one.
type chunkCost struct {
	// perBatch is the seconds that a batch takes whatever its size. It is large where weights go from RAM to a GPU each time.
	perBatch timing
	// The last batch had so many tokens, from about this position.
	tokens, pos int
	seconds     float64
}

func (c *chunkCost) decoded(tokens, pos int, elapsed time.Duration) {
	const least = 1e-9 // a timing takes 0 for unset
	if tokens < smallestChunk {
		return
	}
	follows := pos > c.pos && pos <= c.pos+c.tokens
	if n, last := float64(tokens), float64(c.tokens); follows && max(n, last) >= 1.5*min(n, last) {
		c.perBatch.add(max(least, (elapsed.Seconds()*last-c.seconds*n)/(last-n)))
	}
	c.tokens, c.pos, c.seconds = tokens, pos, elapsed.Seconds()
}

// perToken is the seconds of a token that attends to so many cells.
func (c *chunkCost) perToken(cells int) float64 {
	return max(0, c.seconds-c.perBatch.value()) / float64(max(1, c.tokens)) * float64(attentionDepth+cells) / float64(attentionDepth+c.pos)
}

// besideStreams returns the size of a prefill's batch, from a position, for which streams wait.
func (c *chunkCost) besideStreams(batchTokens, pos int) int {
	// Only batches of two sizes in a row tell the cost of a batch from that of its tokens.
	if c.perBatch.value() == 0 && c.tokens < 2*smallestChunk {
		return min(batchTokens, 4*smallestChunk)
	}
	cost := func(size int) float64 { return min(c.perBatch.value(), c.seconds) + c.perToken(pos)*float64(size) }
	size := batchTokens
	for size/2 >= smallestChunk && cost(size) > streamPause.Seconds() && cost(size/2)/float64(size/2) <= chunkWaste*cost(batchTokens)/float64(batchTokens) {
		size /= 2
	}
	return size
}
