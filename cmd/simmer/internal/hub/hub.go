// Package hub downloads GGUF models from the Hugging Face Hub, into the cache
// that huggingface_hub and llama-server also use.
//
// Invariants:
//   - A blob gets its final name only once it is whole and verified.
//   - refs/main moves only once every part of the model is in its snapshot.
//   - A model that is cached and current is returned without a write, so the
//     cache may be read-only.
//   - The token goes to the endpoint's scheme, host and port alone.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"
)

// patience bounds every wait on the network.
type patience struct {
	listing       time.Duration // a whole listing, retries included
	cachedListing time.Duration // the same, when the cache could answer instead
	stall         time.Duration // silence on one connection
	firstBackoff  time.Duration // doubles with each failure in a row
	attempts      int           // tries in a row that bring no new data
	replyBytes    int64         // the most to ask for at once: the Hub's CDN sends no more than 50 GB
}

var defaultPatience = patience{
	listing:       time.Minute,
	cachedListing: 5 * time.Second,
	stall:         30 * time.Second,
	firstBackoff:  time.Second,
	attempts:      5,
	replyBytes:    20e9,
}

// Options add to what the Hub's environment variables say.
type Options struct {
	Token   string
	Offline bool
	// Progress may be nil.
	Progress io.Writer
	// OnBytes, which may be nil, is told as each file arrives.
	OnBytes func(file string, done, total int64)
	// OnPartial, which may be nil, is told of each blob before it is written, for DropPartial.
	OnPartial func(blob string)
}

// Model returns the local path of a model (its first part when split), downloading what is missing.
// The spec is ORG/REPO[:QUANT] or the repo's address on the Hub. A file of the repo, if named, overrides the quant.
func (o Options) Model(ctx context.Context, spec, file string) (string, error) {
	f, quant, err := o.fetcher(spec)
	if err != nil {
		return "", err
	}
	return f.model(ctx, quant, file)
}

// Projector returns the multimodal projector for the model that the same arguments name, or "" if the repo has none.
func (o Options) Projector(ctx context.Context, spec, file string) (string, error) {
	f, quant, err := o.fetcher(spec)
	if err != nil {
		return "", err
	}
	return f.projector(ctx, quant, file)
}

// fetcher brings files of one repo into the cache.
type fetcher struct {
	client *client
	cache  repoCache
	report reporter
	limits patience
	env    environment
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
	return fetcher{newClient(env, repo, defaultPatience), newRepoCache(env.cacheDir, repo), report, defaultPatience, env}, err
}

// A picker chooses the parts of one model among a repo's paths.
type picker func(paths []string) ([]string, error)

// A want says what to fetch.
type want struct {
	// cached is the local file that would do if the network fails, or "".
	cached string
	// optional means that having no file would do too.
	optional bool
	list     func(context.Context) (listing, error)
	pick     picker
}

func (f fetcher) model(ctx context.Context, quant, file string) (string, error) {
	if file != "" {
		return f.get(ctx, want{cached: f.cache.find(pickFile(file)), list: f.client.listMain, pick: pickFile(file)})
	}
	return f.get(ctx, want{cached: f.cache.findModel(quant), list: f.client.listMain, pick: pickQuant(quant)})
}

func (f fetcher) projector(ctx context.Context, quant, file string) (string, error) {
	pick := func(paths []string) ([]string, error) {
		weights := file
		if parts, err := pickModel(paths, quant); err == nil && file == "" {
			weights = parts[0]
		}
		return pickProjector(paths, weights), nil
	}
	return f.get(ctx, want{cached: f.cache.find(pick), optional: true, list: f.client.listMain, pick: pick})
}

func (f fetcher) get(ctx context.Context, w want) (string, error) {
	path, err := f.refresh(ctx, w)
	if err != nil {
		return "", fmt.Errorf("%s: %w", f.client.repo, cmp.Or(ctx.Err(), explainDiskFull(err, f.env.cacheDir)))
	}
	return path, nil
}

func (f fetcher) refresh(ctx context.Context, w want) (string, error) {
	canDoWithout := w.cached != "" || w.optional
	if f.env.offline {
		if !canDoWithout {
			return "", fmt.Errorf("--offline or HF_HUB_OFFLINE is set and the model is not in %s", f.cache.dir)
		}
		return w.cached, nil
	}

	timeout, attempts := f.limits.listing, f.limits.attempts
	if canDoWithout {
		timeout, attempts = f.limits.cachedListing, 1
	}
	head, err := f.retryListing(ctx, timeout, attempts, w.list)
	switch {
	case err == nil:
	case !canDoWithout || ctx.Err() != nil:
		return "", err
	case w.cached == "":
		f.report.line("cannot look for a projector: %v", err)
		return "", nil
	default:
		f.report.line("using the cached model: %v", err)
		return w.cached, nil
	}

	parts, err := w.pick(head.paths())
	if err != nil || len(parts) == 0 {
		return "", err
	}
	for _, part := range parts {
		if err := f.ensureFile(ctx, head.commit, head.files[part]); err != nil {
			return "", fmt.Errorf("%s: %w", part, err)
		}
	}
	if err := f.cache.setMain(head.commit); err != nil {
		// The model is usable, and finding it again does not depend on the ref.
		f.report.line("cannot record the revision: %v", err)
	}
	return f.cache.snapshotPath(head.commit, parts[0]), nil
}

func explainDiskFull(err error, cacheDir string) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("disk full: make room in %s and run again to resume, or point LLAMA_CACHE elsewhere: %w", cacheDir, err)
	}
	return err
}
