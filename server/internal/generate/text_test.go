package generate

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestEveryChunkingGivesTheSameWholeCharacters(t *testing.T) {
	random := testkit.Rand(1)
	letters := []string{"a", "b", "é", "世", "😀"}
	word := func(n int) string {
		var text strings.Builder
		for range n {
			text.WriteString(letters[random.IntN(len(letters))])
		}
		return text.String()
	}
	for range 2000 {
		text, stop := word(20), word(1+random.IntN(4))
		filter, got, stoppedAt := textFilter{stops: []string{stop}}, "", ""
		for rest := text; rest != "" && stoppedAt == ""; {
			n := 1 + random.IntN(min(5, len(rest)))
			var chunk string
			chunk, stoppedAt = filter.push(rest[:n])
			require.True(t, utf8.ValidString(chunk))
			got, rest = got+chunk, rest[n:]
		}
		want, _, found := strings.Cut(text, stop)
		require.Equal(t, want, got+filter.flush())
		require.Equal(t, found, stoppedAt == stop)
	}
}

func TestBytesThatAreNoCharacter(t *testing.T) {
	var filter textFilter
	text, _ := filter.push("a\xffb\xe4\xb8")
	require.Equal(t, "a\uFFFDb", text+filter.flush())
}
