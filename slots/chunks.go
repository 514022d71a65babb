package slots

import (
	"math/bits"
	"time"
)

const (
	// smallestChunk is where the CPU's attention kernel for prefills begins.
	smallestChunk = 64
	// streamPause is how long a stream should wait for another's prefill before each token.
	streamPause = 100 * time.Millisecond
	// chunkWaste is how much dearer a token of that prefill may be made to that end.
	chunkWaste = 1.5
)

// chunkRates is the speed of prefill by the bits of the batch's size. Some engines
// have a large cost for each batch, such as sending weights from RAM to a GPU.
type chunkRates [32]rate

func (c *chunkRates) decoded(tokens int, elapsed time.Duration) {
	c[bits.Len(uint(tokens))].add(tokens, elapsed)
}

// besideStreams returns the budget of a batch in which streams wait for a prefill.
func (c *chunkRates) besideStreams(batchSize int) int {
	fastest := 0.0
	for _, r := range c[bits.Len(smallestChunk):] {
		if perToken := r.secondsPerUnit(); perToken > 0 && (fastest == 0 || perToken < fastest) {
			fastest = perToken
		}
	}
	size := batchSize
	for size/2 >= smallestChunk {
		perToken := max(fastest, c[bits.Len(uint(size))].secondsPerUnit())
		if perToken*float64(size) <= streamPause.Seconds() || c[bits.Len(uint(size/2))].secondsPerUnit() > chunkWaste*fastest {
			break
		}
		size /= 2
	}
	return size
}
