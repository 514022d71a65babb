package bench

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// streamOf has an event every gap seconds, from the first on.
func streamOf(first, gap float64, events, tokens int) exchange {
	e := exchange{Wait: first, Generated: tokens}
	for i := range events {
		e.arrivals = append(e.arrivals, time.Time{}.Add(time.Duration((first+gap*float64(i))*float64(time.Second))))
	}
	e.first = e.arrivals[0]
	return e
}

func TestDecodeRateLeavesPrefillOut(t *testing.T) {
	for name, c := range map[string]struct {
		streams []exchange
		want    float64
	}{
		"one":                 {[]exchange{streamOf(9, 0.25, 20, 20)}, 4},
		"two tokens an event": {[]exchange{streamOf(9, 0.25, 20, 40)}, 8},
		"side by side":        {[]exchange{streamOf(9, 0.25, 20, 20), streamOf(9, 0.25, 20, 20)}, 8},
		"one after the other": {[]exchange{streamOf(1, 0.25, 20, 20), streamOf(30, 0.25, 20, 20)}, 4},
	} {
		require.InDelta(t, c.want, decodeRate(c.streams), 1e-6, name)
	}
	require.True(t, math.IsNaN(decodeRate([]exchange{streamOf(1, 0.25, 4, 4)})))
}

func TestFiguresPairTheRunsOfARepeat(t *testing.T) {
	timed := func(target int, wait float64, cached *int) run {
		return run{Target: target, Requests: []exchange{
			{Role: setUp, Wait: 100, Prompt: new(900), Cached: new(0)},
			{Role: "turn", Step: 1, Wait: wait, Prompt: new(1000), Cached: cached, Least: new(50)},
		}}
	}
	o := outcome{Name: "example", About: "a test", Repeats: 3, Runs: []run{
		timed(0, 1, new(900)), timed(1, 4, nil), timed(1, 5, nil), timed(0, 2, new(900)), timed(0, 1.5, new(900)), timed(1, 4.5, nil),
	}}
	o.summarize(generalMetrics, 2)
	require.Equal(t, `
example: a test
  Repeats: 3             A                    B             A over B              Noise
  First token, median    1.50 s ±33%          4.50 s ±11%   3.00 (2.50 to 4.00)   25%
  Prefill                66.7 tokens/s ±38%   -
  Hit rate               90.0%                -
  Prefilled over least   2.00                 -
`, o.table(2))
}

func TestQuantilesInterpolate(t *testing.T) {
	require.InDelta(t, 2.5, quantile([]float64{4, 1, 3, 2}, 0.5), 1e-9)
	require.InDelta(t, 3.85, quantile([]float64{4, 1, 3, 2}, 0.95), 1e-9)
	require.InDelta(t, 7, quantile([]float64{7}, 0.95), 1e-9)
}

func TestOnlyLinesInOrderCountAsCopied(t *testing.T) {
	of := func(reply string) float64 { return copied(run{Requests: []exchange{{text: reply}}}) }
	require.InDelta(t, 1, of("Here:\n"+strings.Replace(file, "limit=5", "limit=10", 1)), 1e-9)
	require.InDelta(t, 0.5, of(file[:len(file)/2]), 0.1)
	require.Less(t, of(strings.Repeat("import csv\n", 50)), 0.1)
}
