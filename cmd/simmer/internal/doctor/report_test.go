package doctor

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBreakersAreRankedByTokensLost(t *testing.T) {
	report := cacheReport{entries: []entry{
		{ID: 1, Cause: "new", PromptTokens: 1000},
		{ID: 2, Cause: "disabled", Advice: "Turn it on.", PromptTokens: 1000, LostTokens: 900},
		{ID: 3, Cause: "volatile_text", Advice: "Move it.", PromptTokens: 1000, CachedTokens: 400, LostTokens: 500, LostSeconds: 1},
		{ID: 4, Cause: "volatile_text", Advice: "Move it.\a", PromptTokens: 1000, CachedTokens: 100, LostTokens: 800, LostSeconds: 1.5,
			Divergence: &divergence{Request: 3, Message: new(0), Token: 100, Before: "é\n1", After: "é\x1b[2J\u202e"}},
	}}
	require.Equal(t, `4 requests, 12.5% of 4,000 prompt tokens cached, 2,200 tokens lost (2.50 s)

1. volatile_text: 2 requests, 1,300 tokens lost (2.50 s)
   worst   request 4 against request 3, message 0, token 100: 800 tokens lost
   before  "é\n1"
   after   "é\x1b[2J\u202e"
   advice  Move it.\a

2. disabled: 1 request, 900 tokens lost
   worst   request 2: 900 tokens lost
   advice  Turn it on.
`, report.String())
}
