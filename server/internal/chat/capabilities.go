package chat

import (
	"strings"
)

// Capabilities is what a template can render by itself, under llama-server's names.
type Capabilities struct {
	SystemRole        bool `json:"supports_system_role"`
	Tools             bool `json:"supports_tools"`
	Calls             bool `json:"supports_tool_calls"`
	ParallelCalls     bool `json:"supports_parallel_tool_calls"`
	ObjectArguments   bool `json:"supports_object_arguments"`
	PreserveReasoning bool `json:"supports_preserve_reasoning"`
	StringContent     bool `json:"supports_string_content"`
	TypedContent      bool `json:"supports_typed_content"`

	Effort         bool     `json:"supports_reasoning_effort"`
	EffortLevels   []string `json:"reasoning_effort_levels"`
	RefusedEfforts []string `json:"reasoning_effort_rejected"`
}

// Capabilities does not depend on whether the server preserves reasoning.
func (t *Template) Capabilities() Capabilities {
	a := t.abilities
	reasoned := probeAssistant
	reasoned.Reasoning = "ProbeReasoning"
	history, _ := t.execute(Conversation{
		Messages:  []Message{probeUser, reasoned, probeUser, probeAssistant, probeUser},
		Variables: []byte(`{"enable_thinking":true,"preserve_reasoning":true}`),
	}, a, t.now())
	return Capabilities{
		SystemRole: a.system, Tools: a.tools, Calls: a.calls,
		ParallelCalls: a.calls && a.parallelCalls, ObjectArguments: a.calls && !a.textArguments,
		PreserveReasoning: strings.Contains(history, reasoned.Reasoning),
		// Content reaches every template as a string.
		StringContent: true,
		Effort:        len(t.efforts.distinct) > 0, EffortLevels: t.efforts.distinct, RefusedEfforts: t.efforts.refused,
	}
}
