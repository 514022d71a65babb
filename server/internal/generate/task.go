package generate

import (
	"context"
	"strings"
	"sync/atomic"

	"simmer/llama"
	"simmer/server/internal/tenant"
)

// Task is what /slots shows of a generation, while it runs and after.
type Task struct {
	ID     int64
	Tenant string
	// Params lack the fields that may be large, which /slots does not show.
	Params       Params
	PromptTokens int

	Cached     atomic.Int64
	Generated  atomic.Int64
	HasNewLine atomic.Bool
}

var tasks atomic.Int64

func newTask(ctx context.Context, p Params, promptTokens int) *Task {
	p.TemplateVariables, p.JSONSchema, p.Grammar = nil, nil, ""
	p.Stop, p.DryBreakers, p.LogitBias = nil, nil, nil
	p.StrictTools, p.HoldsCall, p.validator, p.histories = nil, nil, nil, nil
	names, _ := llama.ParseSamplers(p.Samplers) // Resolve has checked them
	p.Samplers, p.SamplerOrder = names, nil
	for i, name := range names {
		names[i] = strings.Clone(name)
	}
	return &Task{ID: tasks.Add(1), Tenant: tenant.Name(ctx), Params: p, PromptTokens: promptTokens}
}

func (t *Task) note(generated int, hasNewLine bool) {
	t.Generated.Store(int64(generated))
	t.HasNewLine.Store(hasNewLine)
}
