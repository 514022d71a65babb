package serve

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"simmer/cmd/simmer/internal/flags"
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

func load(ctx context.Context, c *flags.Config) (_ *loaded, err error) {
	m := &loaded{Model: c.Serving}
	m.InfillSize = c.LogicalBatch
	defer func() {
		if err != nil {
			m.free()
		}
	}()
	if m.Pins, err = readPins(c.PinFiles); err != nil {
		return nil, err
	}
	found, names, err := flags.FindModelAndProjector(ctx, c)
	if err != nil {
		return nil, err
	}
	m.Path, m.Names = found.Model, names
	projector := found.Projector
	// A file that is no model fails at once, and its message then stands alone.
	defer time.AfterFunc(time.Second, announceEngine).Stop()

	drafters, err := findDrafts(ctx, c, found)
	if err != nil {
		return nil, err
	}
	// The draft model comes first, so that --fit sees the memory that it takes.
	draftModel, err := loadDraftModel(c, m, drafters.model)
	if err != nil {
		return nil, err
	}
	files, openErr := slots.OpenModel(c.Weights.Files(m.Path))
	if openErr == nil {
		m.releases = append(m.releases, files.Close)
	}
	model, pool, err := openEngine(c, m.Path, projector, drafters)
	if err != nil {
		return nil, err
	}
	m.Model.Model, m.releases = model, append(m.releases, model.Close, pool.Close)
	// Only now, since the engine says better what is wrong with a file that cannot be opened.
	if openErr != nil {
		return nil, openErr
	}
	if err := files.CheckNames(); err != nil {
		return nil, err
	}
	if m.Sampling, err = c.ApplySampling(model.Sampling()); err != nil {
		return nil, err
	}
	if err := loadMedia(c, m, projector, pool.Shape().BatchSize); err != nil {
		return nil, err
	}
	if m.Adapters, err = loadAdapters(c, model); err != nil {
		return nil, err
	}
	drafts, err := drafting(c, m, draftModel, pool)
	if err != nil {
		return nil, err
	}
	announceEngine()
	logModel(m.Model, pool.Shape(), c.Context)
	options := cacheOptions(c, pool.Shape().PoolBytes)
	options.Model, options.Mapped, options.Drafting = files, model.IsMapped(), drafts
	options.Pinned = model.PinnedMemory()
	for _, a := range m.Adapters {
		options.Adapters = append(options.Adapters, a.Adapter)
	}
	if m.Scheduler, err = slots.Start(pool, options); err != nil {
		return nil, err
	}
	return m, nil
}

func logModel(m server.Model, shape llama.Shape, asked llama.ContextOptions) {
	slog.Info("model "+m.Path, "type", m.Model.Info().Description, "pool", shape.PoolSize, "slots", shape.Slots, "conversations", shape.Sequences)
	switch {
	case asked.SequenceLimit > shape.SequenceSize:
		slog.Warn("--kv-unified-per-slot is more than the pool or the model gives a request", "tokens", shape.SequenceSize)
	case asked.SequenceLimit > 0:
		slog.Info("one request can use a part of the pool", "tokens", shape.SequenceSize)
	case asked.Size > shape.SequenceSize:
		slog.Warn("one request can use only the context that the model was trained on", "tokens", shape.SequenceSize)
	}
	if m.CacheReuse > 0 && !shape.CanPatch {
		slog.Warn("--cache-reuse has no effect: this model's state is one piece, so a change could not reach it")
	}
}

func loadMedia(c *flags.Config, m *loaded, file string, batchSize int) (err error) {
	if file == "" {
		return nil
	}
	options := c.ProjectorOptions()
	options.BatchSize = batchSize
	if m.Media.Projector, err = m.Model.Model.LoadProjector(file, options); err != nil {
		return fmt.Errorf("--mmproj: %w", err)
	}
	m.releases = append(m.releases, m.Media.Projector.Close)
	slog.Info("projector " + file)
	if m.ContextShift {
		m.ContextShift = false
		slog.Warn("--context-shift has no effect with a projector: an image cannot be moved")
	}
	return nil
}

func loadAdapters(c *flags.Config, model *llama.Model) (adapters []server.Adapter, err error) {
	for _, a := range c.Adapters.LoRA {
		if a.Adapter, err = model.LoadLoRA(a.Path); err != nil {
			return nil, err
		}
		if c.Adapters.LoRAOff {
			a.Scale = 0
		}
		adapters = append(adapters, a)
	}
	for _, a := range c.Adapters.Vectors {
		if a.Adapter, err = model.LoadControlVector(a.Path, c.Adapters.FirstLayer, c.Adapters.LastLayer); err != nil {
			return nil, err
		}
		adapters = append(adapters, a)
	}
	return adapters, nil
}
