package chat

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnEffortBecomesTheNearestThatTheTemplateHas(t *testing.T) {
	const turns = "{% for m in messages %}{{ m.content }}{% endfor %} "
	only := func(levels string) string {
		return "{% if reasoning_effort is defined and reasoning_effort not in " + levels + " %}{{ raise_exception('no') }}{% endif %}{{ reasoning_effort }}"
	}
	vocab := loadVocab(t, "dense")
	for source, wanted := range map[string]map[string]string{
		"{{ reasoning_effort }}":                {"minimal": "low", "medium": "medium", "max": "high", "none": "", "odd": ""},
		"{{ reasoning_strength }}":              {"low": "low"},
		only("['low', 'medium', 'high']"):       {"minimal": "low", "xhigh": "high", "none": ""},
		only("['low', 'medium', 'xhigh']"):      {"xhigh": "xhigh", "max": "xhigh", "high": "medium"},
		only("['none', 'high', 'max', 'deep']"): {"none": "none", "minimal": "high", "max": "max", "deep": "deep"},
	} {
		template := newTemplate(t, turns+source, vocab)
		for asked, given := range wanted {
			c := talk("Hi")
			c.Effort = asked
			text, err := template.Text("", c)
			require.NoError(t, err, "%s: %s", source, asked)
			require.Equal(t, "Hi "+given, text, "%s: %s", source, asked)
		}
	}
	capabilities := newTemplate(t, turns+only("['low', 'high']"), vocab).Capabilities()
	require.Equal(t, []string{"low", "high"}, capabilities.EffortLevels)
	require.Equal(t, []string{"minimal", "medium", "xhigh", "max"}, capabilities.RefusedEfforts)
	require.False(t, newTemplate(t, turns, vocab).Capabilities().Effort)
}
