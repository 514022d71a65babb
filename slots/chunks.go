package slots

import "time"

const (
	// smallestChunk is where the CPU's attention kernel for prefills begins.
	smallestChunk = 64
	// streamPause is how long a stream should wait for another's prefill before each token.
	streamPause = 100 * time.Millisecond
	// chunkWaste is how much dearer a token of that prefill may be made to that end.
	chunkWaste = 1.5
)

// chunkCost predicts the time of a prefill's next batch from its last one, since a token costs more the deeper it is.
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

// besideStreams returns the budget of a batch in which streams wait for a prefill.
func (c *chunkCost) besideStreams(batchSize int) int {
	// Only batches of two sizes in a row tell the cost of a batch from that of its tokens.
	if c.perBatch.value() == 0 && c.tokens < 2*smallestChunk {
		return min(batchSize, 4*smallestChunk)
	}
	perBatch := min(c.perBatch.value(), c.seconds)
	perToken := (c.seconds - perBatch) / float64(max(1, c.tokens))
	seconds := func(size int) float64 { return perBatch + perToken*float64(size) }
	size := batchSize
	for size/2 >= smallestChunk && seconds(size) > streamPause.Seconds() &&
		seconds(size/2)/float64(size/2) <= chunkWaste*seconds(batchSize)/float64(batchSize) {
		size /= 2
	}
	return size
}
