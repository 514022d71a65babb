package llama

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestSectionsHaveTheTokensOfTheWholeText(t *testing.T) {
	load := func(t *testing.T, path string, overrides ...string) *Vocab {
		model, err := Load(path, ModelOptions{VocabOnly: true, Overrides: overrides})
		require.NoError(t, err)
		t.Cleanup(model.Close)
		return model.Vocab()
	}
	for _, kind := range testkit.Vocabularies(t, load(t, testkit.Model(t, "trained")).Piece) {
		t.Run(kind.Name, func(t *testing.T) {
			vocab, random, cuts := load(t, kind.Path, kind.Overrides...), testkit.Rand(1), 0
			for i := range 60 {
				text := testkit.AwkwardText(random, 200, "a b", "x y", "s t", "<|im_end|>", "</s>", "[SEP]", "\xff", "\xe4\xb8")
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
			require.Equal(t, kind.Whole, cuts == 0)
		})
	}
}
