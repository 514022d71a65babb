package draft

import (
	"time"

	"simmer/llama"
	"simmer/slots/internal/plan"
)

// belief is what a choice rests on.
type belief int

const (
	// assumed uses no measurement.
	assumed belief = iota
	measured
	// hopeful finds drafts cheaper and better than they were measured, or one bad step would rule them out for good.
	hopeful
)

const (
	// worthwhile is the least gain, in tokens a second, for which to draft.
	worthwhile = 1.03
	// Hopeful choices may lose trialShare of the time, and mostTrialSteps at once.
	trialShare, mostTrialSteps = 0.005, 1.5
	// plainPeriod is how many steps may pass before two are run without drafts, to measure the others against.
	plainPeriod = 128
)

// choice is how to draft in one step.
type choice struct {
	length int
	// helper drafts for so many streams, to this length, where it beats the conversation. It may be the conversation itself.
	helper               plan.DraftSource
	helped, helperLength int
	// rate is the expected tokens a second, over those without drafts.
	rate float64
	// passedOver is the rate of the measured choice if this one is hopeful, and else 0.
	passedOver float64
}

// step is a choice, and what came of it.
type step struct {
	choice
	guessTime      time.Duration
	guessIsTypical bool
	// verified is the length of the batch's drafts, and accepted the right tokens in all of them.
	verified, accepted int
}

// chooser picks the sources and the length that give most tokens a second.
type chooser struct {
	shape llama.Shape
	now   func() time.Time
	// usualCost is that of one more token in a batch of one, in steps.
	usualCost float64
	// fixed, if it has a length, is taken whatever it costs.
	fixed     choice
	verifying costTable
	guessing  [plan.DraftSources]costTable

	// plain is the seconds of the last two steps without drafts, and has zeros until these jobs have had them.
	plain      [2]float64
	sincePlain int
	jobs       int
	// trialSteps is what hopeful choices may still lose.
	trialSteps float64
}

func newChooser(shape llama.Shape, onGPU bool) chooser {
	c := chooser{shape: shape, now: time.Now, usualCost: 0.35, trialSteps: mostTrialSteps}
	if onGPU {
		c.usualCost = 0.1
	}
	return c
}

// choose has foresee fill in the streams' outlooks, and leaves them as its choice saw them.
func (c *chooser) choose(streams []*stream, longest int, foresee func(longest int, hope bool)) choice {
	jobs := 0
	for _, s := range streams {
		jobs += s.Job
	}
	if jobs != c.jobs || c.sincePlain >= plainPeriod && c.plain[1] > 0 {
		c.jobs, c.plain = jobs, [2]float64{}
	}
	longest = min(longest, llama.DraftBatchSize/len(streams)-1)
	if c.shape.Recurrent && len(streams) > 1 {
		longest = min(longest, c.shape.Rollback)
	}
	if c.fixed.length > 0 {
		foresee(longest, false)
		fixed := c.fixed
		fixed.length = min(fixed.length, longest)
		fixed.expect(streams)
		return fixed
	}
	// Beside others, how a reply rounds depends on when they arrive anyway.
	if len(streams) == 1 && streams[0].Repeatable {
		foresee(longest, false)
		return c.best(streams, longest, assumed)
	}
	// A long draft can waste many steps, so lengths are tried in turn.
	tried := c.verifying.longestTried(len(streams))
	longest = min(longest, max(3, 2*tried+1))
	foresee(longest, false)
	sober := c.best(streams, longest, measured)
	switch canMeasure := c.plain[1] > 0; {
	case !canMeasure && (c.sincePlain >= plainPeriod || tried == 0 || sober.length > tried):
		return choice{}
	case !canMeasure:
		return sober
	}
	// The engine may have a faster kernel for a larger batch. Each size is tried once, when a copy makes that nearly free.
	const nearly, lastKernel = 0.75, 31
	further := choice{length: min(longest, lastKernel)}
	if expected := further.expect(streams); column(further.length) > column(tried) && (1+expected)/c.cost(further, streams, measured) > nearly*sober.rate {
		return further
	}
	if c.trialSteps <= 0 {
		return sober
	}
	longest = min(longest, max(3, tried, sober.length))
	foresee(longest, true)
	trial := c.best(streams, longest, hopeful)
	if trial.length != sober.length || trial.helper != sober.helper || trial.helped != sober.helped {
		trial.passedOver = sober.rate
	}
	return trial
}

func (c *chooser) best(streams []*stream, longest int, b belief) choice {
	best := choice{rate: 1}
	for helper := range plan.DraftSources {
		shorter := 0.0
		for _, length := range lengths {
			option := choice{length: min(length, longest), helper: helper}
			expected := option.expect(streams)
			if expected > shorter && (helper == plan.FromNGrams || option.helped > 0) {
				if option.rate = (1 + expected) / c.cost(option, streams, b); option.rate > max(best.rate, worthwhile) {
					best = option
				}
			} else if expected == shorter && expected > 0 {
				break
			}
			shorter = expected
		}
	}
	return best
}

// expect returns the right tokens for each stream on average. It fills in what the helper would do, and cuts the length to the longest draft.
func (o *choice) expect(streams []*stream) (tokens float64) {
	longest := 0
	for _, s := range streams {
		id := s.best(o.helper, o.length)
		length := min(o.length, len(s.outlooks[id].sums))
		tokens, longest = tokens+s.outlooks[id].expected(length), max(longest, length)
		if id != plan.FromNGrams {
			o.helped, o.helperLength = o.helped+1, max(o.helperLength, length)
		}
	}
	o.length = longest
	return tokens / float64(len(streams))
}

// cost is that of a step with drafts, in steps without.
func (c *chooser) cost(o choice, streams []*stream, b belief) float64 {
	const usualGuess = 0.1
	n := float64(len(streams))
	perToken := estimate(&c.verifying, len(streams), o.length, b, n*c.usualCost/(1+(n-1)*c.usualCost))
	cost := 1 + perToken*float64(o.length)
	if o.helped > 0 {
		cost += estimate(&c.guessing[o.helper], o.helped, o.helperLength, b, usualGuess) * float64(o.helperLength)
	}
	// The right part of a draft that is too long to roll back is decoded again, in a step without drafts.
	if s := streams[0]; c.shape.Recurrent && o.length > c.shape.Rollback {
		outlook := &s.outlooks[s.best(o.helper, o.length)]
		whole := outlook.wholeChance(o.length)
		cost += perToken * (1 + outlook.expected(o.length) - whole*float64(o.length+1))
	}
	return cost
}

func estimate(table *costTable, streams, length int, b belief, usual float64) float64 {
	const hopeIfTried, hopeIfUntried = 0.75, 0.4
	switch nearest := table.nearest(streams, length); {
	case b == assumed || nearest == nil && b == measured:
		return usual
	case b == measured && nearest.count == 1:
		return min(nearest.typical, usual) // a first try also pays for the engine's new graph
	case b == measured:
		return nearest.typical
	case nearest == nil:
		return hopeIfUntried * usual
	default:
		return hopeIfTried * nearest.lowest
	}
}

// learn takes in a step, whose batch took so long.
func (c *chooser) learn(streams int, s step, elapsed time.Duration) {
	if c.sincePlain++; s.verified == 0 {
		if c.plain = [2]float64{elapsed.Seconds(), c.plain[0]}; c.plain[1] > 0 {
			c.sincePlain = 0
		}
	}
	// Noise only ever adds to a time, so the lower is believed.
	plain := min(c.plain[0], c.plain[1])
	if plain == 0 {
		return
	}
	verifying, guessing := elapsed.Seconds()/plain, s.guessTime.Seconds()/plain
	if s.verified > 0 {
		c.verifying.add(streams, s.verified, verifying-1)
	}
	if s.helped > 0 && s.guessIsTypical {
		c.guessing[s.helper].add(s.helped, s.helperLength, guessing)
	}
	c.trialSteps = min(mostTrialSteps, c.trialSteps+trialShare*(verifying+guessing))
	if s.passedOver > 0 {
		// Even a trial that did well is charged a little, or luck would pay for endless ones.
		const leastLoss = 0.05
		c.trialSteps -= max(leastLoss, verifying+guessing-(1+float64(s.accepted)/float64(streams))/s.passedOver)
	}
}
