package main

import (
	"context"
	"fmt"
	"slices"

	"simmer/cmd/simmer/internal/hub"
	"simmer/server"
)

// library gives the server the models of the folder, the presets and Hugging Face's cache.
type library struct {
	base        *config
	commandLine []string
}

func (l library) Sources() ([]server.Source, error) {
	models, err := readModels(l.base, l.commandLine)
	return namedSources(models), err
}

func (l library) Download(ctx context.Context, name string, projector bool, progress func(file string, done, total int64)) error {
	options := l.base.downloads()
	options.OnBytes = progress
	_, err := options.Model(ctx, name, "")
	if err == nil && projector {
		_, err = options.Projector(ctx, name, "")
	}
	return err
}

func (library) DropPartial(name string) error { return hub.DropPartial(name) }

func (library) Remove(name string, onlyProjector bool) error { return hub.Remove(name, onlyProjector) }

func namedSources(models []*config) (sources []server.Source) {
	hidden := map[string]bool{}
	for _, c := range models {
		if c.models.origin != server.FromPreset || !c.models.hidesDownloads {
			continue
		}
		for _, used := range []*config{c, c.draft.model} {
			name, _ := hub.Describe(used.hubRepo, used.repoFile())
			hidden[name] = true
		}
	}
	for _, c := range models {
		source := namedSource(c)
		source.Hidden = source.Origin == server.FromCache && hidden[source.Names[0]]
		sources = append(sources, source)
	}
	return sources
}

func namedSource(c *config) server.Source {
	source := newSource(c)
	source.Names, source.Tags, source.Origin = c.serving.Names, c.serving.Tags, c.models.origin
	source.Args, source.Definition = slices.DeleteFunc(slices.Clone(c.models.args), isSecret), fmt.Sprintf("%q", c.models.args)
	source.Preload, source.Images = c.models.preload, c.media.projectorPath != ""
	source.Check = func(ctx context.Context) error { return checkModel(ctx, c) }
	if c.hubRepo != "" {
		source.Sidecars = []string{}
		if _, hasProjector := hub.Describe(c.hubRepo, c.repoFile()); hasProjector {
			source.Sidecars = []string{"mmproj"}
		}
	}
	return source
}
