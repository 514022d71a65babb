package explain

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/server/internal/chat"
)

// sourceText returns this project's own code, as an agent would have read it.
func sourceText(b *testing.B) string {
	files, err := filepath.Glob(testkit.Path(b, "server") + "/internal/*/*.go")
	require.NoError(b, err)
	var text strings.Builder
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(b, err)
		text.Write(data)
	}
	return text.String()
}

// BenchmarkExplain explains a request of 100,000 tokens whose clock has changed, beside 100 other conversations.
func BenchmarkExplain(b *testing.B) {
	model, err := llama.Load(testkit.Model(b, "trained"), llama.ModelOptions{VocabOnly: true})
	require.NoError(b, err)
	defer model.Close()
	source, vocab := sourceText(b), model.Vocab()
	tokenize := func(text string) []int32 {
		tokens, err := vocab.Tokenize(text, llama.TokenizeOptions{})
		require.NoError(b, err)
		return tokens
	}
	source = vocab.Text(tokenize(source)[:100_000])
	const systemBytes, messageBytes = 20_000, 2000
	var tokenizing []time.Duration
	request := func(clock int, history string) *Request {
		system := fmt.Sprintf("Now: 10:%02d\n", clock) + source[:systemBytes]
		c := chat.Conversation{Messages: []chat.Message{{Role: chat.System, Text: system}}}
		for text := range slices.Chunk([]byte(history), messageBytes) {
			c.Messages = append(c.Messages, chat.Message{Role: []chat.Role{chat.Assistant, chat.User}[len(c.Messages)%2], Text: string(text)})
		}
		start := time.Now()
		tokens := tokenize(system + history)
		tokenizing = append(tokenizing, time.Since(start))
		return &Request{Template: "t", Conversation: c, Tokens: tokens, Stable: len(tokens), Computed: len(tokens), Text: vocab.Text}
	}
	log := NewLog(nil)
	for i := range 100 {
		log.explain(request(0, source[systemBytes+100*(i+1):][:10*messageBytes]))
	}
	log.explain(request(0, source[systemBytes:]))
	tokenizing = nil
	var explaining []time.Duration
	for clock := range 9 {
		r := request(clock+1, source[systemBytes:])
		start := time.Now()
		entry := log.explain(r)
		explaining = append(explaining, time.Since(start))
		require.Equal(b, VolatileText, entry.Cause)
	}
	median := func(times []time.Duration) float64 {
		return 1000 * slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(explaining), "explain-ms")
	b.ReportMetric(median(tokenizing), "tokenize-ms")
	b.ReportMetric(100*median(explaining)/median(tokenizing), "percent")
}
