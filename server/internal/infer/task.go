package infer

import (
	"context"
	"sync/atomic"
)

// Task is what /slots shows of a generation, while it runs and after.
type Task struct {
	ID           int64
	Tenant       string
	Params       Params
	PromptTokens int

	Cached     atomic.Int64
	Generated  atomic.Int64
	HasNewLine atomic.Bool
}

var tasks atomic.Int64

func newTask(ctx context.Context, p Params, promptTokens int) *Task {
	return &Task{ID: tasks.Add(1), Tenant: Tenant(ctx), Params: p, PromptTokens: promptTokens}
}

func (t *Task) note(generated int, hasNewLine bool) {
	t.Generated.Store(int64(generated))
	t.HasNewLine.Store(hasNewLine)
}
