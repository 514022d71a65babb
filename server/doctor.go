package server

import (
	"context"
	"math"
	"slices"
	"sync"

	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/slots"
)

// SetDryRun serves a model's vocabulary and template without its weights, so that requests can be explained.
// Replies are empty, the cache is perfect, and the model's Scheduler is not used.
func (s *Server) SetDryRun(m Model) error {
	m.NoIdlePrefill, m.SlotDir = true, ""
	return s.setModel(m, &perfectCache{prompts: map[string][][]llama.Token{}})
}

// perfectCache stands in for a scheduler that never forgets a prompt.
type perfectCache struct {
	mu      sync.Mutex
	prompts map[string][][]llama.Token
}

func (*perfectCache) Shape() llama.Shape                   { return llama.Shape{SequenceSize: math.MaxInt32} }
func (*perfectCache) Prepare(slots.Request, []llama.Token) {}
func (*perfectCache) Stats() slots.Stats                   { return slots.Stats{} }

func (c *perfectCache) Run(_ context.Context, r slots.Request, generator slots.Generator) (slots.Result, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	result := slots.Result{Tier: slots.TierPool, Computed: len(r.Prompt)}
	if !r.NoCache {
		// A prompt that this one contains is of no further use.
		c.prompts[r.Namespace] = append(slices.DeleteFunc(c.prompts[r.Namespace], func(earlier []llama.Token) bool {
			common := chat.CommonPrefix(earlier, r.Prompt)
			result.Cached = max(result.Cached, min(common, len(r.Prompt)-1))
			return common == len(earlier)
		}), r.Prompt)
	}
	generator.Begin(result.Cached)
	return result, nil
}

// TemplateCheck says whether a chat template keeps a prompt as the prefix of the next, in one situation.
type TemplateCheck struct {
	Situation string
	Stable    bool
	// Before and After show where the two prompts part.
	Before, After string
	// Err is set if the template refuses the situation.
	Err error
}

// CheckTemplate tries a Jinja chat template on the ways in which a conversation grows, and says how its model calls tools.
// variables is a JSON object for the template, or empty.
func CheckTemplate(source, variables string) (checks []TemplateCheck, toolCalls string, err error) {
	template, err := chat.NewTemplate(source, []byte(variables), nil)
	if err != nil {
		return nil, "", err
	}
	for _, stability := range template.CheckStability() {
		checks = append(checks, TemplateCheck(stability))
	}
	return checks, template.Format().Origin().Summary, nil
}
