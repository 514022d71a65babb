package main

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"simmer/llama"
	"simmer/server"
	"simmer/slots"
)

// loaded is a model in memory.
type loaded struct {
	server.Model
	releases []func()
}

// free releases the model's memory. Close its scheduler first.
func (m *loaded) free() {
	for _, release := range slices.Backward(m.releases) {
		release()
	}
}

var announceEngine = sync.OnceFunc(logEngine)

func load(ctx context.Context, c *config) (_ *loaded, err error) {
	m := &loaded{Model: c.serving}
	m.InfillSize = c.logicalBatch
	defer func() {
		if err != nil {
			m.free()
		}
	}()
	if m.Path, m.Names, err = findModel(ctx, c); err != nil {
		return nil, err
	}
	// A file that is no model fails at once, and its message then stands alone.
	defer time.AfterFunc(time.Second, announceEngine).Stop()

	// The draft model comes first, so that --fit sees the memory that it takes.
	draftModel, err := loadDraftModel(ctx, c, m)
	if err != nil {
		return nil, err
	}
	projector, err := projectorFile(ctx, c)
	if err != nil {
		return nil, err
	}
	files, statErr := slots.StatModel(c.weights.Files(m.Path))
	model, pool, err := openEngine(c, m.Path, projector)
	if err != nil {
		return nil, err
	}
	m.Model.Model, m.releases = model, append(m.releases, model.Close, pool.Close)
	if m.Sampling, err = c.applySampling(model.Sampling()); err != nil {
		return nil, err
	}
	if err := loadMedia(c, m, projector, pool.Shape().BatchSize); err != nil {
		return nil, err
	}
	if m.Adapters, err = c.adapters.load(model); err != nil {
		return nil, err
	}
	drafts, err := drafting(c, m, draftModel, pool)
	if err != nil {
		return nil, err
	}
	announceEngine()
	logModel(m.Model, pool.Shape(), c.context)
	options := cacheOptions(c, files, statErr)
	options.Drafting = drafts
	for _, a := range m.Adapters {
		options.Adapters = append(options.Adapters, a.Adapter)
	}
	if m.Scheduler, err = slots.Start(pool, options); err != nil {
		return nil, err
	}
	return m, nil
}

func logModel(m server.Model, shape llama.Shape, asked llama.ContextOptions) {
	slog.Info("model "+m.Path, "type", m.Model.Info().Description, "pool", shape.PoolSize, "slots", shape.Sequences)
	switch {
	case asked.SequenceLimit > shape.SequenceSize:
		slog.Warn("--kv-unified-per-slot is more than the pool or the model gives a request", "tokens", shape.SequenceSize)
	case asked.SequenceLimit > 0:
		slog.Info("one request can use a part of the pool", "tokens", shape.SequenceSize)
	case asked.Size > shape.SequenceSize:
		slog.Warn("one request can use only the context that the model was trained on", "tokens", shape.SequenceSize)
	}
	if m.CacheReuse > 0 && !shape.CanShift {
		slog.Warn("--cache-reuse has no effect: this model's state cannot be moved")
	}
}
