package anthropic

import "simmer/server/internal/generate"

// usage splits the prompt in three counts, which add up to all of it.
type usage struct {
	InputTokens         int `json:"input_tokens"`
	CacheCreationTokens int `json:"cache_creation_input_tokens"`
	CacheReadTokens     int `json:"cache_read_input_tokens"`
	OutputTokens        int `json:"output_tokens"`
	OutputDetails       struct {
		ThinkingTokens int `json:"thinking_tokens"`
	} `json:"output_tokens_details"`
}

func promptUsage(promptTokens, cached int, caching bool) usage {
	u := usage{InputTokens: promptTokens - cached, CacheReadTokens: cached}
	if caching && u.InputTokens > 1 {
		// The last token is computed again even for the same prompt, so the cache never serves it.
		u.InputTokens, u.CacheCreationTokens = 1, u.InputTokens-1
	}
	return u
}

func finalUsage(summary generate.Summary, caching bool) usage {
	u := promptUsage(summary.PromptTokens, summary.Cached, caching)
	u.OutputTokens, u.OutputDetails.ThinkingTokens = summary.Generated, summary.ReasoningTokens
	return u
}
