package generate

import (
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/server/internal/grammar"
	"simmer/server/internal/saved"
)

// A task stays on its slot after the request, where no budget counts it.
func TestATaskKeepsNoToolsSchemaOrHistory(t *testing.T) {
	kept := newTask(t.Context(), Params{
		StrictTools: map[string]bool{"read": true}, HoldsCall: func(string) bool { return true },
		validator: &grammar.Validator{}, histories: make([]saved.Digest, 1),
	}, 1).Params
	require.Nil(t, kept.StrictTools)
	require.Nil(t, kept.HoldsCall)
	require.Nil(t, kept.validator)
	require.Nil(t, kept.histories)
}
