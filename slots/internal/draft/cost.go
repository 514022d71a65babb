package draft

import (
	"cmp"
	"math/bits"
	"time"

	"simmer/llama"
)

// draft is what a stream may go on with.
type draft struct {
	tokens []llama.Token
	// chances are those of the draft being right up to each token.
	chances []float64
}

func (g *draft) cut(n int) { g.tokens, g.chances = g.tokens[:n], g.chances[:n] }

// add appends a token that has a chance of being right if those before it are, unless it is not worth a thought.
func (g *draft) add(token llama.Token, chance float64) bool {
	const leastChance = 0.1
	if n := len(g.chances); n > 0 {
		chance *= g.chances[n-1]
	}
	if chance >= leastChance {
		g.tokens, g.chances = append(g.tokens, token), append(g.chances, chance)
	}
	return chance >= leastChance
}

func (g *draft) expected() (tokens float64) {
	for _, chance := range g.chances {
		tokens += chance
	}
	return tokens
}

// timing is the last two of a measurement. Noise only ever adds to one, so the lower is believed.
type timing [2]float64

func (t *timing) add(sample float64) { *t = timing{sample, cmp.Or(t[0], sample)} }
func (t *timing) value() float64     { return min(t[0], t[1]) }

// stepCost learns what a drafted token adds to a step. That is next to nothing on a GPU, most of a
// step on some CPUs, and changes at the sizes of batch where the engine changes its kernels.
type stepCost struct {
	// plain is the seconds of a step without drafts, or 0 until the running streams have had one.
	plain      timing
	sincePlain int
	// perToken is in plain steps, by the bits of the number of streams and of the batch's size.
	perToken [4][9]timing
}

// entry also returns what the nearest size that has been tried costs, preferring a smaller one.
func (c *stepCost) entry(streams, drafted int) (entry *timing, nearby float64) {
	sizes, at := &c.perToken[min(bits.Len(uint(streams)), len(c.perToken))-1], bits.Len(uint(streams+drafted))
	for i := range sizes {
		if cost := sizes[i].value(); cost > 0 && (i <= at || nearby == 0) {
			nearby = cost
		}
	}
	const typical = 0.25
	return &sizes[at], cmp.Or(nearby, typical)
}

// estimate is hopeful, or a size would never be tried, and one slow step would rule it out for good.
func (c *stepCost) estimate(streams, drafted int) float64 {
	const hope, doubt = 0.6, 0.9998
	entry, nearby := c.entry(streams, drafted)
	*entry = timing{entry[0] * doubt, entry[1] * doubt}
	return cmp.Or(entry.value(), hope*nearby)
}

// needsPlainStep reports whether drafts have nothing recent to be measured against.
func (c *stepCost) needsPlainStep() bool { return c.plain.value() == 0 || c.sincePlain >= 32 }

func (c *stepCost) inSteps(elapsed time.Duration) float64 {
	return elapsed.Seconds() / c.plain.value()
}

func (c *stepCost) measured(streams, drafted int, elapsed time.Duration) {
	const least = 0.002
	if drafted == 0 {
		c.plain.add(elapsed.Seconds())
		c.sincePlain = 0
		return
	}
	entry, nearby := c.entry(streams, drafted)
	if entry.value() == 0 {
		entry.add(nearby)
	}
	entry.add(max(least, (c.inSteps(elapsed)-1)/float64(drafted)))
	c.sincePlain++
}

// bestLength returns the length to cut the drafts to for the most tokens in a second, which may be 0. There is one draft
// for each stream, and room for so many drafted tokens. With redo, the part of a wrong draft that was right is decoded twice.
func (c *stepCost) bestLength(drafts []*draft, room int, redo bool) (best int) {
	const worthwhile = 1.05
	streams, bestRate, fewer := len(drafts), worthwhile, 0
	room = min(room, llama.DraftBatchSize-streams)
	for length, last := min(1, room/streams), 0; length > last; length, last = min(2*length+1, room/streams), length {
		drafted, expected, redone := 0, 0.0, 0.0
		for _, g := range drafts {
			before := 1.0
			for i, chance := range g.chances[:min(length, len(g.chances))] {
				drafted, expected = drafted+1, expected+chance
				if redo {
					redone, before = redone+(before-chance)*float64(i+1), chance
				}
			}
		}
		if drafted == fewer {
			break
		}
		fewer = drafted
		if rate := (1 + expected/float64(streams)) / (1 + (float64(drafted)+redone)*c.estimate(streams, drafted)); rate > bestRate {
			best, bestRate = length, rate
		}
	}
	return best
}

// ledger rests the draft model while it costs a stream more than it saves.
type ledger struct {
	// credit is in plain steps.
	credit float64
	// resting counts down the steps of a rest, and each rest is longer than the last.
	resting, lastRest int
	right, wrong      float64
}

// chance is that of the model's next token being right.
func (l *ledger) chance() float64 { return (l.right + 4) / (l.right + l.wrong + 5) }

func (l *ledger) verified(drafted, accepted int) {
	const memory = 0.95
	l.right, l.wrong = l.right*memory+float64(accepted), l.wrong*memory+float64(min(1, drafted-accepted))
}

// review starts a rest if the debt has grown too large.
func (l *ledger) review() {
	const mostCredit, mostDebt, longestRest = 16, 2, 1024
	switch {
	case l.credit > mostCredit:
		l.credit, l.lastRest = mostCredit, 0
	case l.credit < -mostDebt:
		l.lastRest = min(2*l.lastRest+int(-l.credit*8), longestRest)
		l.credit, l.resting = 0, l.lastRest
	}
}
