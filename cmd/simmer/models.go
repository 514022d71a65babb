package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"simmer/cmd/simmer/internal/hub"
	"simmer/llama"
	"simmer/server"
)

// maxModels is 0 for no limit.
func (c *config) maxModels() int { return max(0, *cmp.Or(c.models.max, new(defaultMaxModels))) }

// offerModels gives the server its one model, loaded, or else its several.
func offerModels(ctx context.Context, handler *server.Server, c *config, commandLine []string, models []*config) error {
	if c.namesModel() {
		if c.models.dir != "" || c.models.presets != "" {
			slog.Warn("--models-dir and --models-preset have no effect beside a single model")
		}
		warnIfCold(false, c)
		return handler.SetSource(ctx, newSource(c))
	}
	names := make([]string, len(models))
	for i, m := range models {
		names[i] = m.serving.Names[0]
		for _, notice := range m.notices {
			if !slices.Contains(c.notices, notice) {
				slog.Warn(notice, "model", names[i])
			}
		}
	}
	slog.Info("models: " + strings.Join(names, ", "))
	warnIfCold(true, models...)
	return handler.SetLibrary(library{c, commandLine, &partials{blobs: map[string][]string{}}}, namedSources(models))
}

func newSource(c *config) server.Source {
	source := server.Source{
		SleepAfter: time.Duration(max(0, c.models.sleepSeconds)) * time.Second,
		Load: func(ctx context.Context) (server.Model, func(), error) {
			m, err := load(ctx, c)
			if err != nil {
				return server.Model{}, nil, err
			}
			return m.Model, m.free, nil
		},
	}
	if c.models.memoryMargin > 0 {
		source.Fits = func(ctx context.Context) bool { return fitsOnDevices(ctx, c) }
	}
	return source
}

// warnIfCold tells of models that will leave memory with nowhere to keep their cache.
func warnIfCold(switching bool, models ...*config) {
	if slices.ContainsFunc(models, func(c *config) bool {
		_, err := c.resolveCacheDir()
		return (switching || c.models.sleepSeconds > 0) && (err != nil || c.diskMiB != nil && *c.diskMiB == 0) && !c.hasRemote()
	}) {
		slog.Warn("the disk cache is off, so a model loses its cache whenever it sleeps or is unloaded")
	}
}

// configureModels returns the flags of each model to start with, or none if base names a single model.
func configureModels(base *config, commandLine []string) ([]*config, error) {
	if base.namesModel() {
		return nil, nil
	}
	models, err := readModels(base, commandLine)
	if err == nil && len(models) == 0 {
		return nil, errors.New("no model: give -m FILE, -hf REPO[:QUANT] or a --models-dir with GGUF files, or see --help")
	}
	return models, err
}

// readModels returns the flags of each model that there is now, in the order of their names.
func readModels(base *config, commandLine []string) (models []*config, err error) {
	presets, origins, err := findPresets(base.models)
	if err != nil {
		return nil, err
	}
	places, preloads := min(len(presets), cmp.Or(base.maxModels(), len(presets))), 0
	for _, name := range slices.Sorted(maps.Keys(presets)) {
		c, err := configureModel(name, presets[name], base, commandLine)
		if err != nil {
			return nil, fmt.Errorf("model %s: %w", name, err)
		}
		c.models.origin = origins[name]
		c.ramMiB = cmp.Or(c.ramMiB, new(int(defaultRAM()>>20)/places))
		if c.models.preload {
			preloads++
		}
		models = append(models, c)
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

// findPresets also finds the downloaded models. It gives each model what its folder says, then the section for every model, then its own.
func findPresets(c modelsConfig) (presets map[string]preset, origins map[string]server.Origin, err error) {
	var files, sections map[string]preset
	if c.dir != "" {
		files, err = scanModels(c.dir)
	}
	if c.presets != "" && err == nil {
		sections, err = readPresets(c.presets)
	}
	if err != nil {
		return nil, nil, err
	}
	shared := sections[everyModel]
	delete(sections, everyModel)
	presets, origins = map[string]preset{}, map[string]server.Origin{}
	downloaded, _ := hub.Cached() // without a home there are none
	for _, name := range downloaded {
		origins[name] = server.FromCache
	}
	for name := range files {
		origins[name] = server.FromFolder
	}
	for name := range sections {
		origins[name] = server.FromPreset
	}
	for name := range origins {
		presets[name] = slices.Concat(files[name], shared, sections[name])
	}
	return presets, origins, nil
}

// configureModel parses a model's preset and then the command line, which so has the last word.
func configureModel(name string, p preset, base *config, commandLine []string) (*config, error) {
	args, options, err := p.arguments()
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(namesOf(arg), "--api-key") }) {
		return nil, errors.New("API keys hold for the whole server: give them on the command line")
	}
	// Else a flag that may be repeated would add to the preset's.
	args = slices.DeleteFunc(args, func(arg string) bool {
		names := namesOf(arg)
		return names != "" && !strings.Contains(names, "--alias") && slices.ContainsFunc(commandLine, func(given string) bool { return namesOf(given) == names })
	})
	c, err := parseFlags(slices.Concat(args, commandLine), os.Getenv)
	switch {
	case err != nil:
		return nil, err
	case !c.namesModel() && !strings.Contains(name, "/"):
		return nil, errors.New("its section has no model or hf-repo, and --models-dir has no such model")
	case !c.namesModel():
		c.hubRepo = name
	}
	// An alias on the command line would name every model.
	aliases := slices.DeleteFunc(c.serving.Names, func(alias string) bool { return alias == name || slices.Contains(base.serving.Names, alias) })
	c.serving.Names = append([]string{name}, aliases...)
	c.models.args, c.models.presetOptions = args, options
	return c, nil
}

// isSecret is true of a token, and of a URL, which may hold one.
func isSecret(arg string) bool {
	return strings.Contains(namesOf(arg), "--hf-token") || strings.Contains(namesOf(arg), "--api-key") || strings.Contains(arg, "://")
}

// namesOf returns all spellings of an argument's flag, or "" if it is none.
func namesOf(arg string) string {
	name, _, _ := strings.Cut(arg, "=")
	f, _ := findFlag(name)
	return f.names
}

// checkModel downloads a model if need be, and reads its header.
func checkModel(ctx context.Context, c *config) error {
	path, _, err := findModel(ctx, c)
	if err != nil {
		return err
	}
	options := c.weights
	options.VocabOnly = true
	model, err := llama.Load(path, options)
	if err == nil {
		model.Close()
	}
	return err
}
