package tests

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// BenchmarkRemoteTier gives the rates of fetching and of prefilling, which decide whether a remote store pays.
func BenchmarkRemoteTier(b *testing.B) {
	const tokens = 2048
	s := startStore(b)
	request := object{"prompt": testkit.Tokens(testkit.Rand(1), tokens), "n_predict": 1}
	firstToken := func(p *process, wantCached int) float64 {
		start := time.Now()
		require.EqualValues(b, wantCached, p.Call("/completion", request).Get("timings.cache_n").Int())
		return time.Since(start).Seconds()
	}
	first := s.replica(b, "trained", "-t", "2")
	cold := firstToken(first, 0)
	start := time.Now()
	first.awaitUploads()
	uploading, bytes := time.Since(start).Seconds(), float64(first.Metric("simmer_remote_uploaded_bytes_total"))

	const replicas = 3
	var warm float64
	for range replicas {
		warm += firstToken(s.replica(b, "trained", "-t", "2"), tokens-1) / replicas
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(bytes/tokens, "B/token")
	b.ReportMetric(cold, "cold-s")
	b.ReportMetric(warm, "remote-s")
	b.ReportMetric(bytes/warm/1e6, "resume-MB/s")
	b.ReportMetric(uploading, "until-stored-s")
}
