package generate

import (
	"cmp"
	"math"
	"slices"

	"simmer/llama"
)

// Logprob is a token's log-probability under the model or, if Prob is set, after the samplers.
type Logprob struct {
	ID      llama.Token `json:"id"`
	Token   string      `json:"token"`
	Bytes   []int       `json:"bytes"`
	Logprob float32     `json:"logprob"`
	Prob    float32     `json:"prob,omitzero"`
}

// TokenLogprobs is a generated token with the likeliest ones at its position.
type TokenLogprobs struct {
	Logprob
	Top []Logprob `json:"top_logprobs"`
	// TopProbs is llama-server's name for Top after the samplers.
	TopProbs []Logprob `json:"top_probs,omitzero"`
}

// odds is a token's probability after the samplers, or else its log-probability under the model.
type odds struct {
	token llama.Token
	value float32
}

// appendOdds appends those of the picked token, and then those of the likeliest.
func appendOdds(list []odds, sampler *llama.Sampler, logits []float32, picked llama.Token, p *Params) []odds {
	own := len(list)
	list = append(list, odds{token: picked})
	if !p.PostSampling {
		logprob := sampler.Likeliest(logits, picked, p.TopLogprobs, func(token llama.Token, logprob float32) {
			list = append(list, odds{token, logprob})
		})
		list[own].value = logprob
		return list
	}
	// Sorting a few at a time keeps from sorting the vocabulary.
	floor, top := float32(0), own+1
	trim := func() {
		slices.SortStableFunc(list[top:], func(a, b odds) int { return cmp.Compare(b.value, a.value) })
		list = list[:min(len(list), top+p.TopLogprobs)]
	}
	for token, prob := range sampler.Chances() {
		if token == picked {
			list[own].value = prob
		}
		if prob > floor && p.TopLogprobs > 0 {
			if list = append(list, odds{token, prob}); len(list) == top+2*p.TopLogprobs {
				trim()
				floor = list[len(list)-1].value
			}
		}
	}
	trim()
	return list
}

// describeOdds spells out what appendOdds has appended.
func describeOdds(vocab *llama.Vocab, list []odds, postSampling bool) *TokenLogprobs {
	described := make([]Logprob, len(list))
	for i, o := range list {
		piece := vocab.Piece(o.token)
		d := Logprob{ID: o.token, Token: piece[:wholeCharacters(piece)], Bytes: ByteValues(piece), Logprob: o.value}
		if postSampling {
			d.Prob, d.Logprob = o.value, float32(math.Log(float64(o.value)))
		}
		// JSON has no infinity.
		d.Logprob = max(d.Logprob, -math.MaxFloat32)
		described[i] = d
	}
	result := &TokenLogprobs{Logprob: described[0], Top: described[1:]}
	if postSampling && len(result.Top) > 0 {
		result.TopProbs = result.Top
	}
	return result
}

// ByteValues returns a piece as JSON shows bytes: an array of numbers.
func ByteValues(piece string) []int {
	values := make([]int, len(piece))
	for i := range values {
		values[i] = int(piece[i])
	}
	return values
}
