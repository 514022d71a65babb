package llama

import (
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestOverridesOnWhichTheEngineAbortsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"llama.rope.scaling.type=str:Yarn": "none, linear, yarn or longrope",
		"llama.pooling_type=int:9":         "between 0 and 4",
		"llama.expert_used_count=int:2":    "the model has 0",
	} {
		_, err := Load(testkit.Model(t, "dense"), overriding(text))
		require.ErrorContains(t, err, want)
	}
	benchWith(t, "dense", overriding("qwen3moe.expert_used_count=int:2"), ContextOptions{Size: 256})
}

func TestAVocabularyAloneHasNoContext(t *testing.T) {
	model, err := Load(testkit.Model(t, "dense"), ModelOptions{VocabOnly: true})
	require.NoError(t, err)
	defer model.Close()
	_, err = model.NewContext(ContextOptions{Size: 256})
	require.ErrorContains(t, err, "without its weights")
}

func TestScalingDoesNotLengthenATableOfPositions(t *testing.T) {
	model := loadModel(t, "embedding")
	trained := model.Info().TrainedContext
	context, err := model.NewContext(ContextOptions{Size: 2 * trained, BatchSize: 2 * trained, Threads: 1, Rope: Rope{FreqScale: 0.25}})
	require.NoError(t, err)
	defer context.Close()
	_, err = context.Embed(t.Context(), [][]Token{make([]Token, trained+1)})
	require.ErrorContains(t, err, "an input has")
}

func TestEveryKeyTypeThatOffersToShiftCan(t *testing.T) {
	for name := range kvTypes {
		b := benchWith(t, "dense", ModelOptions{}, ContextOptions{Size: 256, KeyType: name})
		require.Equal(t, name == "f16" || name == "f32" || name == "f8_e4m3", b.shape.CanShift, name)
		if b.shape.CanShift {
			b.append(0, 0, b.tokens[:20])
			require.NoError(t, b.Park(0, 0, []Chunk{{10, 20, 0}}))
			b.Unpark(0, 10)
			b.append(0, 10, b.tokens[:1])
		}
	}
}

func TestUnrotatedStateHasItsOwnLayout(t *testing.T) {
	options := ContextOptions{Size: 256, BatchSize: 16, KeyType: "q8_0", ValueType: "q8_0", NoWarmup: true}
	rotated := benchWith(t, "trained", ModelOptions{}, options)
	t.Setenv("LLAMA_ATTN_ROT_DISABLE", "1")
	plain := benchWith(t, "trained", ModelOptions{}, options)
	require.NotEqual(t, rotated.shape.Layout, plain.shape.Layout)
	require.True(t, rotated.shape.CanShift)
	require.False(t, plain.shape.CanShift)

	// The pinned engine takes the one for the other. Newer ones refuse it.
	rotated.append(0, 0, rotated.tokens[:8])
	block, err := rotated.Export(0, 0, 8, heap)
	require.NoError(t, err)
	if err := plain.Import(0, 0, 8, block); err != nil {
		require.ErrorContains(t, err, "rotation")
		return
	}
	distance := plain.distanceFromCold(0, 8)
	t.Logf("distance from a cold run: %.1f", distance)
	require.Greater(t, distance, 2*testkit.Tolerance)
}
