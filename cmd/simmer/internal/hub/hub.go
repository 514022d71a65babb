// Package hub downloads GGUF models from the Hugging Face Hub, into the cache
// that huggingface_hub and llama-server also use.
//
// Invariants:
//   - A blob gets its final name only once it is whole and verified.
//   - refs/main moves only once every part of the model is in its snapshot.
//   - A model's parts and its sidecars are of one revision, and a file is of one version.
//   - A model that is cached and current needs no write, so the cache may be read-only.
//   - The token goes to the endpoint's scheme, host and port alone.
package hub

import (
	"cmp"
	"context"
	"io"
	"path/filepath"
	"strings"
	"time"
)

// patience bounds every wait on the network.
type patience struct {
	listing       time.Duration // a whole listing, with its retries but without the pauses that the server asks for
	cachedListing time.Duration // the same, when the cache could answer instead
	cachedPause   time.Duration // the longest pause that a download waits out when the cache could answer instead
	stall         time.Duration // silence on one connection
	firstBackoff  time.Duration // doubles with each failure in a row
	attempts      int           // tries in a row that bring no new data
	replyBytes    int64         // the most to ask for at once: the Hub's CDN sends no more than 50 GB
}

var defaultPatience = patience{
	listing:       time.Minute,
	cachedListing: 5 * time.Second,
	cachedPause:   time.Minute,
	stall:         30 * time.Second,
	firstBackoff:  time.Second,
	attempts:      5,
	replyBytes:    20e9,
}

// Options add to what the Hub's environment variables say.
type Options struct {
	Token   string
	Offline bool
	// MustDownload makes a failed download an error even if an older revision is cached.
	MustDownload bool
	// Progress may be nil.
	Progress io.Writer
	// OnBytes, which may be nil, is told as each file arrives.
	OnBytes func(file string, done, total int64)
	// OnPartial, which may be nil, is told of each blob before it is written, for DropPartial.
	OnPartial func(blob string)
}

// Files are local paths of one revision of a repo.
type Files struct {
	// Projector and Head are "" if the model has none.
	Model, Projector, Head string
}

// Files returns the local paths of a model (its first part when split) and its sidecars, downloading what is missing.
// The spec is ORG/REPO[:QUANT] or the repo's address on the Hub. A file of the repo, if named, overrides the quant.
func (o Options) Files(ctx context.Context, spec, file string, sidecars Sidecars) (Files, error) {
	f, quant, err := o.fetcher(spec)
	if err != nil {
		return Files{}, err
	}
	return f.model(ctx, quant, file, sidecars)
}

// Draft is Files for a repo to draft with. If that has a head of one of the kinds, the result has the head and no model.
// A file that is named is always taken as the model.
func (o Options) Draft(ctx context.Context, spec, file string, heads []string) (Files, error) {
	if file != "" {
		return o.Files(ctx, spec, file, Sidecars{})
	}
	f, quant, err := o.fetcher(spec)
	if err != nil {
		return Files{}, err
	}
	pick := func(paths []string) ([]string, error) {
		if head := pickLoneHead(paths, quant, heads); head != nil {
			return head, nil
		}
		return pickModel(paths, quant)
	}
	cachedHeads := f.cache.find(func(paths []string) ([]string, error) { return pickLoneHead(paths, quant, heads), nil })
	files, err := f.get(ctx, want{cached: append(cachedHeads, f.cache.findModels(quant, "")...), list: f.client.listMain, pick: pick})
	if sidecarKind(filepath.ToSlash(files.Model)) != "" {
		return Files{Head: files.Model}, err
	}
	return files, err
}

// fetcher brings files of one repo into the cache.
type fetcher struct {
	client       *client
	cache        repoCache
	report       reporter
	limits       patience
	env          environment
	mustDownload bool
	// hasFallback is set during a download if a cached model serves should it fail.
	hasFallback bool
}

func (o Options) fetcher(spec string) (f fetcher, quant string, err error) {
	repo, quant, err := parseSpec(spec)
	if err == nil {
		f, err = o.repoFetcher(repo)
	}
	return f, quant, err
}

func (o Options) repoFetcher(repo string) (fetcher, error) {
	env, err := readEnvironment()
	env.token, env.offline = cmp.Or(strings.TrimSpace(o.Token), env.token), env.offline || o.Offline
	report := newReporter(o.Progress)
	report.onBytes, report.onPartial = o.OnBytes, o.OnPartial
	return fetcher{
		client: newClient(env, repo, defaultPatience), cache: newRepoCache(env.cacheDir, repo),
		report: report, limits: defaultPatience, env: env, mustDownload: o.MustDownload,
	}, err
}

// A picker chooses the parts of one model among a repo's paths.
type picker func(paths []string) ([]string, error)

func (f fetcher) model(ctx context.Context, quant, file string, sidecars Sidecars) (Files, error) {
	pick := pickQuant(quant)
	if file != "" {
		pick = pickFile(file)
	}
	return f.get(ctx, want{cached: f.cache.findModels(quant, file), list: f.client.listMain, pick: pick, sidecars: sidecars})
}
