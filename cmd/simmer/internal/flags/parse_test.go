package flags

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoFlagTakesAnotherForItsValue(t *testing.T) {
	for _, f := range allFlags() {
		if f.arguments(nil) == 0 {
			continue
		}
		for _, next := range []string{"--metrics", "-v", "--ctx_size=5"} {
			name := f.spellings()[0]
			_, err := readArguments([]string{name, next, "-v"})
			require.ErrorContains(t, err, name+" needs a value")
		}
	}
	_, err := parse("--control-vector-layer-range 1 --metrics", nil)
	assert.ErrorContains(t, err, "needs a value")
	_, err = parse("--alias --api-key=s3cret", nil)
	require.ErrorContains(t, err, "--api-key is a flag")
	assert.NotContains(t, err.Error(), "s3cret")
}

func TestAValueMayBeginWithADash(t *testing.T) {
	c, err := parse("-n -2 --presence-penalty -.5 -r --- -r -> -r --end -r=--metrics --api-key -Xy_1", nil)
	require.NoError(t, err)
	require.Equal(t, []any{-2, []string{"---", "->", "--end", "--metrics"}, []string{"-Xy_1"}}, []any{c.Serving.MaxTokens, c.Serving.Stop, c.Server.APIKeys})
}
