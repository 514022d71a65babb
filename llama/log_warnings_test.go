package llama

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func captureLog(t *testing.T) *testkit.Log {
	log, before := &testkit.Log{}, slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	t.Cleanup(func() { slog.SetDefault(before) })
	return log
}

func TestTheEnginesWarningsAreLoggedOnce(t *testing.T) {
	log := captureLog(t)
	engineLog.warnings.seen = nil
	for range 2 {
		model, err := Load(testkit.Model(t, "trained"), ModelOptions{VocabOnly: true, Overrides: []string{"tokenizer.ggml.pre=str:"}})
		require.NoError(t, err)
		model.Close()
	}
	require.Equal(t, 1, strings.Count(log.String(), `level=WARN msg="llama.cpp: load: GENERATION QUALITY WILL BE DEGRADED!"`), log)
	require.NotContains(t, log.String(), "****")
}

func TestOrdinaryWorkGivesNoWarning(t *testing.T) {
	log := captureLog(t)
	engineLog.warnings.seen = nil
	testkit.EachKind(t, func(t *testing.T, kind string) {
		b := benchWith(t, kind, ModelOptions{}, ContextOptions{Size: 256, FullWindow: true})
		b.Clear(0)
		b.append(0, 0, testkit.Tokens(testkit.Rand(1), 256))
		require.ErrorIs(t, b.Decode([]Span{{Seq: 1, Tokens: []Token{1}}}), ErrNoRoom)
	})
	require.Empty(t, log.String())
}
