package chat

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnEffortBecomesTheNearestThatTheTemplateHas(t *testing.T) {
	const turns = "{% for m in messages %}{{ m.content }}{% endfor %} "
	only := func(levels string) string {
		return "{% if reasoning_effort is defined and reasoning_effort not in " + levels + " %}{{ raise_exception('no') }}{% endif %}{{ reasoning_effort }}"
	}
	usually := func(level string) string {
		return "{% set reasoning_effort = reasoning_effort | default('" + level + "') %}"
	}
	vocab := loadVocab(t, "dense")
	for source, wanted := range map[string]map[string]string{
		"{{ reasoning_effort }}":                {"minimal": "low", "medium": "medium", "max": "high", "none": "", "odd": ""},
		"{{ reasoning_strength }}":              {"low": "low"},
		only("['low', 'medium', 'high']"):       {"minimal": "low", "xhigh": "high", "none": ""},
		only("['low', 'medium', 'xhigh']"):      {"xhigh": "xhigh", "max": "xhigh", "high": "medium"},
		only("['none', 'high', 'max', 'deep']"): {"none": "none", "minimal": "high", "max": "max", "deep": "deep"},
		only("'low high xhigh'.split()"):        {"medium": "low", "xhigh": "xhigh", "max": "xhigh"},
		"{{ thinking_effort }}":                 {"low": "low"},
		// A tie goes toward the default, and none is the least if nothing turns reasoning off.
		usually("xhigh") + only("['low', 'medium', 'xhigh']"):                      {"high": "xhigh", "none": "low"},
		usually("low") + only("['low', 'medium', 'xhigh']"):                        {"high": "medium"},
		usually("off") + only("['off', 'low', 'high']"):                            {"none": "off", "minimal": "low"},
		usually("medium") + "{{ reasoning_effort }}":                               {"none": "low", "xhigh": "high"},
		usually("high") + "{{ reasoning_effort }}{{ '!' if not enable_thinking }}": {"none": "high"},
		// These ignore the levels that they lack.
		"{{ reasoning_effort if reasoning_effort in ['low', 'xhigh'] else 'medium' }}": {"high": "medium", "max": "xhigh"},
		"{{ reasoning_effort if reasoning_effort == 'medium' else 'high' }}":           {"low": "medium", "max": "high"},
		"{{ 'brief' if reasoning_effort in ['low', 'minimal'] else 'high' }}":          {"medium": "high", "none": "brief"},
		"{{ 'all out' if reasoning_effort == 'max' }}":                                 {"low": "", "high": "", "max": "all out", "none": ""},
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

func TestEveryTemplateTakesEveryEffort(t *testing.T) {
	for name, template := range templates(t) {
		prompts := map[string]bool{}
		for _, level := range effortLevels {
			c := session()
			c.Effort = level
			text, err := template.Text("", c)
			require.NoError(t, err, "%s: %s", name, level)
			prompts[text] = true
		}
		if strings.Contains(template.source, "_effort") || strings.Contains(template.source, "_strength") {
			require.Greater(t, len(prompts), 1, name)
		}
	}
}

func TestAnEffortAmongTheVariablesFitsTheTemplatesOwnName(t *testing.T) {
	const source = "{% if thinking_effort is defined and thinking_effort not in ['low', 'max'] %}{{ raise_exception('no') }}{% endif %}" +
		"{{ thinking_effort }} {{ reasoning_effort }}"
	c := talk("Hi")
	c.Variables = []byte(`{"reasoning_effort":"medium"}`)
	require.Equal(t, "low medium", rendered(t, newTemplate(t, source, loadVocab(t, "dense")), c))
}

func TestTurningReasoningOffSetsATemplatesOwnSwitch(t *testing.T) {
	const source = "{{ thinking | default('-') }} {{ reasoning | default('-') }} {{ thinking_mode | default('-') }} {{ thinking_budget | default('-') }}"
	template, c := newTemplate(t, source, loadVocab(t, "dense")), talk("Hi")
	require.Equal(t, "- - - -", rendered(t, template, c))
	c.Thinking = new(false)
	require.Equal(t, "False False disabled 0", rendered(t, template, c))
	c.Variables = []byte(`{"thinking_budget":512}`)
	require.Equal(t, "False False disabled 512", rendered(t, template, c))
}
