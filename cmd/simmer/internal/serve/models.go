package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"simmer/cmd/simmer/internal/flags"
	"simmer/llama"
	"simmer/server"
)

// offerModels gives the server its one model, loaded, or else its several.
func offerModels(ctx context.Context, handler *server.Server, c *flags.Config, commandLine []string, models []*flags.Config) error {
	if c.NamesModel() {
		if c.Models.Dir != "" || c.Models.Presets != "" {
			slog.Warn("--models-dir and --models-preset have no effect beside a single model")
		}
		warnIfCold(false, c)
		return handler.SetSource(ctx, newSource(c))
	}
	names := make([]string, len(models))
	for i, m := range models {
		names[i] = m.Serving.Names[0]
		for _, notice := range m.Notices {
			if !slices.Contains(c.Notices, notice) {
				slog.Warn(notice, "model", names[i])
			}
		}
	}
	slog.Info("models: " + strings.Join(names, ", "))
	warnIfCold(true, models...)
	return handler.SetLibrary(library{c, commandLine, &partials{blobs: map[string][]string{}}}, namedSources(models))
}

func newSource(c *flags.Config) server.Source {
	source := server.Source{
		SleepAfter: time.Duration(max(0, c.Models.SleepSeconds)) * time.Second,
		Load: func(ctx context.Context) (server.Model, func(), error) {
			m, err := load(ctx, c)
			if err != nil {
				return server.Model{}, nil, err
			}
			return m.Model, m.free, nil
		},
	}
	if c.Models.MemoryMargin > 0 {
		source.Fits = func(ctx context.Context) bool { return fitsOnDevices(ctx, c) }
	}
	return source
}

// warnIfCold tells of models that will leave memory with nowhere to keep their cache.
func warnIfCold(switching bool, models ...*flags.Config) {
	if slices.ContainsFunc(models, func(c *flags.Config) bool {
		_, err := c.ResolveCacheDir()
		return (switching || c.Models.SleepSeconds > 0) && (err != nil || c.DiskMiB != nil && *c.DiskMiB == 0) && !c.HasRemote()
	}) {
		slog.Warn("the disk cache is off, so a model loses its cache whenever it sleeps or is unloaded")
	}
}

// configureModels returns the flags of each model to start with, or none if base names a single model.
func configureModels(base *flags.Config, commandLine []string) ([]*flags.Config, error) {
	if base.NamesModel() {
		return nil, nil
	}
	models, err := readModels(base, commandLine)
	if err == nil && len(models) == 0 {
		return nil, errors.New("no model: give -m FILE, -hf REPO[:QUANT] or a --models-dir with GGUF files, or see --help")
	}
	return models, err
}

// readModels returns the flags of each model that there is now, and shares the RAM tier among those that can be loaded at once.
func readModels(base *flags.Config, commandLine []string) ([]*flags.Config, error) {
	models, err := flags.ListModels(base, commandLine)
	if err != nil {
		return nil, err
	}
	places, preloads := min(len(models), cmp.Or(base.MaxModels(), len(models))), 0
	for _, c := range models {
		c.SharesDevices = base.MaxModels() != 1
		c.RAMMiB = cmp.Or(c.RAMMiB, new(int(defaultRAM()>>20)/places))
		if c.Models.Preload {
			preloads++
		}
	}
	if preloads > places {
		return nil, fmt.Errorf("%d models have load-on-startup, but --models-max is %d", preloads, places)
	}
	// When one model frees a buffer, an RPC server drops the graphs of all, and the next step of another ends the process.
	if places > 1 && slices.ContainsFunc(llama.Engine().Devices, func(d llama.Device) bool { return strings.HasPrefix(d.Name, "RPC") }) {
		return nil, errors.New("--rpc serves one model at a time: add --models-max 1")
	}
	return models, nil
}

// checkModel downloads a model if need be, and reads its header.
func checkModel(ctx context.Context, c *flags.Config) error {
	files, _, err := flags.FindModelAndProjector(ctx, c)
	if err != nil {
		return err
	}
	options := c.Weights
	options.VocabOnly = true
	model, err := llama.Load(files.Model, options)
	if err == nil {
		model.Close()
	}
	return err
}
