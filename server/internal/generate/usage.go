package generate

import (
	"context"
	"time"

	"simmer/server/internal/tenant"
	"simmer/slots"
)

// Timings is llama-server's account of a request.
type Timings struct {
	CacheN              int     `json:"cache_n"`
	PromptN             int     `json:"prompt_n"`
	PromptMS            float64 `json:"prompt_ms"`
	PromptPerTokenMS    float64 `json:"prompt_per_token_ms"`
	PromptPerSecond     float64 `json:"prompt_per_second"`
	PredictedN          int     `json:"predicted_n"`
	PredictedMS         float64 `json:"predicted_ms"`
	PredictedPerTokenMS float64 `json:"predicted_per_token_ms"`
	PredictedPerSecond  float64 `json:"predicted_per_second"`
	DraftN              int     `json:"draft_n,omitzero"`
	DraftAccepted       *int    `json:"draft_n_accepted,omitzero"`
	// BySource has those two for each source that drafted. They are not nested, since clients take every timing for a number.
	BySource map[string]int `json:",embed"`
}

// Timings counts the first token among the predicted ones, but not in their rate: its time is the prompt's.
func (s Summary) Timings() Timings {
	t := Timings{CacheN: s.Cached, PromptN: s.PromptTokens - s.Cached, PredictedN: s.Generated}
	t.PromptMS, t.PromptPerTokenMS, t.PromptPerSecond = rates(t.PromptN, s.PromptTime)
	t.PredictedMS, t.PredictedPerTokenMS, t.PredictedPerSecond = rates(t.PredictedN-1, s.GenerateTime)
	if s.Drafted > 0 {
		t.DraftN, t.DraftAccepted, t.BySource = s.Drafted, new(s.Accepted), map[string]int{}
	}
	for source, n := range s.BySource {
		if n.Drafted > 0 {
			name := "draft_" + slots.DraftSource(source).String()
			t.BySource[name+"_n"], t.BySource[name+"_n_accepted"] = n.Drafted, n.Accepted
		}
	}
	return t
}

func rates(tokens int, elapsed time.Duration) (ms, msPerToken, perSecond float64) {
	ms = float64(elapsed.Microseconds()) / 1000
	if tokens <= 0 || ms == 0 {
		return ms, 0, 0
	}
	return ms, ms / float64(tokens), 1000 * float64(tokens) / ms
}

// Usage is OpenAI's account of a request.
type Usage struct {
	CompletionTokens int `json:"completion_tokens"`
	PromptTokens     int `json:"prompt_tokens"`
	TotalTokens      int `json:"total_tokens"`
	Details          struct {
		CachedTokens int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

// TotalUsage adds up the choices' replies, and counts each prompt once.
func TotalUsage(choices []Choice) Usage {
	var total Summary
	for _, choice := range choices {
		total.Generated += choice.Generated
		if !choice.Params.repeat {
			total.PromptTokens, total.Cached = total.PromptTokens+choice.PromptTokens, total.Cached+choice.Cached
		}
	}
	return total.Usage()
}

// count adds a reply to its person's usage, as TotalUsage would.
func count(ctx context.Context, s Summary, p Params) {
	account := tenant.PersonOf(ctx).Account
	if s.begun && !p.repeat {
		account.AddRequest(s.PromptTokens, s.Cached)
	}
	account.AddReply(s.Generated)
}

// Usage counts cached tokens as a part of the prompt's.
func (s Summary) Usage() Usage {
	usage := Usage{CompletionTokens: s.Generated, PromptTokens: s.PromptTokens, TotalTokens: s.Generated + s.PromptTokens}
	usage.Details.CachedTokens = s.Cached
	return usage
}
