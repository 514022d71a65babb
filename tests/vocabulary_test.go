package tests

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestSuppressedTokensStayOutOfRepliesAsInLlamaServer(t *testing.T) {
	const firstAllowed = 1500
	suppressed := make([]int32, firstAllowed)
	for token := range suppressed {
		suppressed[token] = int32(token)
	}
	flags := []string{"-m", testkit.WithHeader(t, testkit.Model(t, "dense"), testkit.Header{"tokenizer.ggml.suppress_tokens": suppressed}), "-c", "512", "-t", "1"}
	reference, simmer := startReference(t, "dense", flags...), startSimmer(t, "dense", flags...)
	for _, settings := range []object{{}, {"temperature": 0}, {"top_k": 0, "min_p": 0, "top_p": 1}, {"mirostat": 2}, {"grammar": "root ::= [a-z ]+"}} {
		request := with(settings, object{"prompt": []int{300, 301}, "seed": 1, "n_predict": 50, "return_tokens": true, "cache_prompt": false})
		want, got := reference.Call("/completion", request).Get("tokens").Array(), simmer.Call("/completion", request).Get("tokens").Array()
		require.Len(t, got, 50, settings)
		// Later tokens may differ by rounding.
		require.Equal(t, want[0].Int(), got[0].Int(), settings)
		for _, token := range got {
			require.GreaterOrEqual(t, token.Int(), int64(firstAllowed), settings)
		}
	}
}

func TestAPhraseOfManyWordsIsTokenized(t *testing.T) {
	simmer, text := startSimmer(t, "dense", "-c", "512", "--override-kv", "tokenizer.ggml.pre=str:exaone-moe"), strings.Repeat("word ", 20_000)
	require.True(t, text == simmer.Call("/detokenize", object{"tokens": simmer.Tokenize(text)}).Get("content").String())
}
