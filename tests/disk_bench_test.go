package tests

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkSharedSystemPrompt reports what one and ten conversations on one system prompt take on disk.
func BenchmarkSharedSystemPrompt(b *testing.B) {
	server := startSimmer(b, "trained")
	system := message("system", server.Text(100, 3500))
	for i := range uint64(10) {
		server.Call(chatRoute, object{"messages": []object{system, message("user", server.Text(i, 35))}, "max_tokens": 4, "temperature": 0})
		server.AwaitZero("simmer_idle_prefills_pending", "simmer_cache_unsaved")
		if unit := map[uint64]string{0: "MiB-for-one", 9: "MiB-for-ten"}[i]; unit != "" {
			bytes := server.Metric(`simmer_cache_bytes{tier="disk"}`)
			require.Positive(b, bytes)
			b.ReportMetric(float64(bytes)/(1<<20), unit)
		}
	}
	b.ReportMetric(0, "ns/op")
}
