package serve

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"simmer/cmd/simmer/internal/flags"
	"simmer/cmd/simmer/internal/hub"
	"simmer/server"
)

// library gives the server the models of the folder, the presets and Hugging Face's cache.
type library struct {
	base        *flags.Config
	commandLine []string
	partials    *partials
}

// partials are the blobs that each unfinished download has written to. A repo's other partial files are not its to delete.
type partials struct {
	mu    sync.Mutex
	blobs map[string][]string
}

func (p *partials) add(name, blob string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.blobs[name], blob) {
		p.blobs[name] = append(p.blobs[name], blob)
	}
}

// forget returns the blobs of a download that no other has a share in, as two quants have in a projector.
func (p *partials) forget(name string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	own := p.blobs[name]
	delete(p.blobs, name)
	for _, others := range p.blobs {
		own = slices.DeleteFunc(own, func(blob string) bool { return slices.Contains(others, blob) })
	}
	return own
}

func (l library) Sources() ([]server.Source, error) {
	models, err := readModels(l.base, l.commandLine)
	return namedSources(models), err
}

func (l library) Download(ctx context.Context, name string, kinds []string, progress func(file string, done, total int64)) error {
	options := l.base.Downloads()
	options.OnBytes = progress
	options.OnPartial = func(blob string) { l.partials.add(name, blob) }
	options.MustDownload = true
	sidecars := hub.Sidecars{Projector: true, Heads: l.base.Draft.RepoHeadKinds()}
	if kinds != nil {
		sidecars.Projector = slices.Contains(kinds, hub.ProjectorKind)
		sidecars.Heads = slices.DeleteFunc(slices.Clone(kinds), func(kind string) bool { return kind == hub.ProjectorKind })
	}
	_, err := options.Files(ctx, name, "", sidecars)
	if err == nil {
		l.partials.forget(name)
	}
	return err
}

func (l library) DropPartial(name string) error {
	return hub.DropPartial(name, l.partials.forget(name))
}

func (library) Remove(name, onlySidecar string) error { return hub.Remove(name, onlySidecar) }

func namedSources(models []*flags.Config) (sources []server.Source) {
	hidden := map[string]bool{}
	for _, c := range models {
		if c.Models.Origin != server.FromPreset || !c.Models.HidesDownloads {
			continue
		}
		for _, used := range []*flags.Config{c, c.Draft.Model} {
			name, _ := hub.Describe(used.HubRepo, used.RepoFile())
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

func namedSource(c *flags.Config) server.Source {
	source := newSource(c)
	source.Names, source.Tags, source.Origin = c.Serving.Names, c.Serving.Tags, c.Models.Origin
	source.Args, source.Definition = slices.DeleteFunc(slices.Clone(c.Models.Args), flags.IsSecret), fmt.Sprintf("%q", c.Models.Args)
	source.Preload, source.Images = c.Models.Preload, c.Media.ProjectorPath != ""
	source.Check = func(ctx context.Context) error { return checkModel(ctx, c) }
	if c.HubRepo != "" {
		_, kinds := hub.Describe(c.HubRepo, c.RepoFile())
		source.Sidecars = append([]string{}, kinds...)
	}
	return source
}
