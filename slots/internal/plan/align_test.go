package plan

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFindChunks(t *testing.T) {
	held := []Token{1, 2, 9, 3, 4, 5, 9, 9, 6, 7, 8, 9, 1, 2}
	for name, test := range map[string]struct {
		prompt []Token
		want   []Chunk
	}{
		"deletions":                    {[]Token{1, 2, 3, 4, 5, 6, 7, 8, 1, 2}, []Chunk{{From: 3, To: 6, At: 2}, {From: 8, To: 11, At: 5}}},
		"replacement":                  {[]Token{1, 2, 0, 3, 4, 5, 0}, []Chunk{{From: 3, To: 6, At: 3}}},
		"insertion":                    {[]Token{1, 2, 0, 0, 9, 3, 4}, []Chunk{{From: 2, To: 5, At: 4}}},
		"a later part comes first too": {[]Token{1, 2, 6, 7, 8, 0, 3, 4, 5, 9, 9, 6, 7, 8}, []Chunk{{From: 3, To: 11, At: 6}}},
		"an overlap":                   {[]Token{1, 2, 9, 3, 4, 5, 0, 4, 5, 9, 9, 6, 7}, []Chunk{{From: 2, To: 6, At: 2}, {From: 6, To: 10, At: 9}}},
		"swap":                         {[]Token{1, 2, 6, 7, 8, 3, 4, 5}, []Chunk{{From: 8, To: 11, At: 2}}},
	} {
		require.Equal(t, test.want, findChunks(held, test.prompt, 2, 3), name)
	}
}

func TestAChangeBeforeTextThatRepeatsLeavesOneChunk(t *testing.T) {
	for period := 1; period < 40; period++ {
		rest := slices.Concat(slices.Repeat(words(1, period), 300/period), words(2, 100))
		held, prompt := slices.Concat(words(3, period+3), rest), slices.Concat(words(4, 5), rest)
		require.Equal(t, []Chunk{{From: period + 3, To: len(held), At: 5}}, findChunks(held, prompt, 0, 32), "period %d", period)
	}
}
