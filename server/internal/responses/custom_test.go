package responses

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/server/internal/astext"
)

func TestCustomInputIsReadInEveryChunking(t *testing.T) {
	const arguments = `{ "input" : "a\n\"b\" \\u \u00e9 é \ud83d\ude00 😀\\", "other": "x"}`
	const want = "a\n\"b\" \\u é é 😀 😀\\"
	require.Equal(t, want, customInput(arguments))
	require.Equal(t, want, customInput(astext.CustomArguments(want)))
	for size := 1; size <= len(arguments); size++ {
		var reader inputReader
		var got strings.Builder
		for chunk := range slices.Chunk([]rune(arguments), size) {
			got.WriteString(reader.push(string(chunk)))
		}
		require.Equal(t, want, got.String(), "chunks of %d", size)
	}
}

func TestCustomArgumentsOfAnotherShapeAreHandedOverAsTheyAre(t *testing.T) {
	for _, arguments := range []string{`{"patch": "x"}`, `{"input": 1}`, `{}`} {
		require.Empty(t, new(inputReader).push(arguments))
		require.Equal(t, arguments, customInput(arguments))
	}
}
