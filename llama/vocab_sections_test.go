package llama

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestSectionsHaveTheTokensOfTheWholeText(t *testing.T) {
	texts := uint64(15)
	if testkit.Full() {
		texts = 60
	}
	eachTokenizer(t, func(t *testing.T, kind testkit.Vocabulary, vocab *Vocab) {
		random, cuts := testkit.Rand(1), 0
		for i := range texts {
			text := testkit.AwkwardText(random, 200, "a b", "x y", "s t", "<|im_end|>", "</s>", "[SEP]", "<dna>", "\xff", "\xe4\xb8")
			options := TokenizeOptions{ParseControl: i%2 == 0}
			want, err := vocab.Tokenize(text, options)
			require.NoError(t, err)
			var got []Token
			sections := slices.Collect(vocab.sections(text, 1))
			for _, section := range sections {
				tokens, err := vocab.Tokenize(section, options)
				require.NoError(t, err)
				got = append(got, tokens...)
			}
			require.Equal(t, want, got, "%q", sections)
			cuts += len(sections) - 1

			shorter := slices.Collect(vocab.sections(text[:random.IntN(len(text))], 1))
			require.Equal(t, shorter[:len(shorter)-1], sections[:len(shorter)-1])
		}
		// Nothing is known of the others but their names.
		if !strings.Contains(t.Name(), "/source/") {
			require.Equal(t, kind.Whole, cuts == 0)
		}
	})
}
