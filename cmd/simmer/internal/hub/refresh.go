package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
)

const withoutHead = "warning: the model runs without its draft head: %v"

// A want says what to fetch.
type want struct {
	// cached are the local models that would do if the refresh fails, the best first.
	cached   []cachedModel
	list     func(context.Context) (listing, error)
	pick     picker
	sidecars Sidecars
}

func (f fetcher) get(ctx context.Context, w want) (Files, error) {
	files, err := f.refresh(ctx, w)
	if err != nil {
		return Files{}, fmt.Errorf("%s: %w", f.client.repo, cmp.Or(ctx.Err(), err))
	}
	return files, nil
}

// refresh returns the files of the repo's latest revision, or else those of one cached revision.
func (f fetcher) refresh(ctx context.Context, w want) (Files, error) {
	cached, projector, lacksHead := f.cache.withSidecars(w.cached, w.sidecars)
	if f.env.offline {
		if cached.Model == "" {
			return Files{}, fmt.Errorf("--offline or HF_HUB_OFFLINE is set and the model is not in %s", f.cache.dir)
		}
		if projector == projectorMissing {
			f.report.line("warning: the model takes no images, since its projector is not downloaded: start it once without --offline")
		}
		if lacksHead {
			f.report.line(withoutHead, "it is not downloaded: start it once without --offline")
		}
		return cached, nil
	}

	canFallBack := cached.Model != "" && projector != projectorMissing
	latest, err := f.retryListing(ctx, canFallBack, w.list)
	if err == nil {
		canFallBack = canFallBack && !f.mustDownload
		f.hasFallback = canFallBack
		var files Files
		if files, err = f.fetchLatest(ctx, latest, w); err == nil {
			return files, nil
		}
	}
	switch err = explainDiskFull(err, f.env.cacheDir); {
	case projector == projectorMissing:
		return Files{}, fmt.Errorf("%w; the model is cached without its projector, and --no-mmproj serves it for text alone", err)
	case !canFallBack || ctx.Err() != nil:
		return Files{}, err
	}
	f.report.line("using the cached model: %v", err)
	if projector == projectorUnknown {
		f.report.line("warning: the model takes no images, since no projector is cached and %s cannot be checked for one", f.client.repo)
	}
	if lacksHead {
		f.report.line(withoutHead, "it is not downloaded")
	}
	return cached, nil
}

func (f fetcher) fetchLatest(ctx context.Context, latest listing, w want) (Files, error) {
	paths := latest.paths()
	parts, err := w.pick(paths)
	if err != nil {
		return Files{}, err
	}
	defer f.cache.noteSidecars(latest)
	var files Files
	if w.sidecars.Projector {
		// It comes first, so that an interrupted download leaves no model that seems to need none.
		if files.Projector, err = f.ensureParts(ctx, latest, pickSidecar(paths, parts[0], ProjectorKind)); err != nil {
			return Files{}, err
		}
	}
	if files.Model, err = f.ensureParts(ctx, latest, parts); err != nil {
		return Files{}, err
	}
	if err := f.cache.setMain(latest.commit); err != nil {
		// The model is usable, and finding it again does not depend on the ref.
		f.report.line("cannot record the revision: %v", err)
	}
	// A head only adds speed, so the model need not wait long for it, nor fail with it.
	f.hasFallback = !f.mustDownload
	if files.Head, err = f.ensureParts(ctx, latest, pickHead(paths, parts[0], w.sidecars.Heads)); err != nil {
		if f.mustDownload || ctx.Err() != nil {
			return Files{}, err
		}
		f.report.line(withoutHead, explainDiskFull(err, f.env.cacheDir))
	}
	return files, nil
}

// ensureParts returns the local path of the first, or "" for no parts.
func (f fetcher) ensureParts(ctx context.Context, latest listing, parts []string) (string, error) {
	if len(parts) == 0 {
		return "", nil
	}
	for _, part := range parts {
		if err := f.ensureFile(ctx, latest.commit, latest.files[part]); err != nil {
			return "", fmt.Errorf("%s: %w", part, err)
		}
	}
	return f.cache.snapshotPath(latest.commit, parts[0]), nil
}

func explainDiskFull(err error, cacheDir string) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("disk full: make room in %s and run again to resume, or point LLAMA_CACHE elsewhere: %w", cacheDir, err)
	}
	return err
}
