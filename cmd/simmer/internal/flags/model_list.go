package flags

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"simmer/cmd/simmer/internal/hub"
	"simmer/server"
)

// ListModels returns the flags of each model that there is now, in the order of their names.
func ListModels(base *Config, commandLine []string) (models []*Config, err error) {
	presets, origins, err := findPresets(base.Models)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(presets)) {
		c, err := configureModel(name, presets[name], base, commandLine)
		if err != nil {
			return nil, fmt.Errorf("model %s: %w", name, err)
		}
		c.Models.Origin = origins[name]
		models = append(models, c)
	}
	return models, nil
}

// findPresets also finds the downloaded models. It gives each model what its folder says, then the section for every model, then its own.
func findPresets(c modelsConfig) (presets map[string]preset, origins map[string]server.Origin, err error) {
	var files, sections map[string]preset
	if c.Dir != "" {
		files, err = scanModels(c.Dir)
	}
	if c.Presets != "" && err == nil {
		sections, err = readPresets(c.Presets)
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
		presets[name] = files[name].overriddenBy(shared).overriddenBy(sections[name])
	}
	return presets, origins, nil
}

// configureModel parses a model's preset and then the command line, which so has the last word.
func configureModel(name string, p preset, base *Config, commandLine []string) (*Config, error) {
	args, options, err := p.arguments()
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(args, func(arg string) bool { return Spells(arg, "--api-key", keyFileFlag, peopleFlag) }) {
		return nil, errors.New("API keys hold for the whole server: give them on the command line")
	}
	// Else a flag that may be repeated would add to the preset's.
	args = slices.DeleteFunc(args, func(arg string) bool {
		names := namesOf(arg)
		return names != "" && !strings.Contains(names, "--alias") && slices.ContainsFunc(commandLine, func(given string) bool { return namesOf(given) == names })
	})
	// A fault in a file of keys must not keep the models from being reloaded.
	c := defaultConfig()
	c.Keys.isIgnored = true
	c, err = parseInto(c, slices.Concat(args, commandLine), os.Getenv)
	switch {
	case err != nil:
		return nil, err
	case !c.NamesModel() && !strings.Contains(name, "/"):
		return nil, errors.New("its section has no model or hf-repo, and --models-dir has no such model")
	case !c.NamesModel():
		c.HubRepo = name
	}
	// An alias on the command line would name every model.
	aliases := slices.DeleteFunc(c.Serving.Names, func(alias string) bool { return alias == name || slices.Contains(base.Serving.Names, alias) })
	c.Serving.Names = append([]string{name}, aliases...)
	c.Models.Args, c.Models.presetOptions = args, options
	c.Notices = append(c.Notices, serverFlagNotices(args)...)
	return c, nil
}

// IsSecret is true of a token, and of a URL, which may hold one.
func IsSecret(arg string) bool {
	return strings.Contains(namesOf(arg), "--hf-token") || strings.Contains(namesOf(arg), "--api-key") || strings.Contains(arg, "://")
}
