package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
)

// A want says what to fetch.
type want struct {
	// cached are the local models that would do if the refresh fails, the best first.
	cached        []cachedModel
	list          func(context.Context) (listing, error)
	pick          picker
	withProjector bool
}

func (f fetcher) get(ctx context.Context, w want) (Files, error) {
	files, err := f.refresh(ctx, w)
	if err != nil {
		return Files{}, fmt.Errorf("%s: %w", f.client.repo, cmp.Or(ctx.Err(), err))
	}
	return files, nil
}

// refresh returns the files of the repo's head, or else those of one cached revision.
func (f fetcher) refresh(ctx context.Context, w want) (Files, error) {
	cached, projector := Files{Model: f.cache.firstPath(w.cached)}, projectorSettled
	if w.withProjector && cached.Model != "" {
		cached, projector = f.cache.withProjector(w.cached)
	}
	if f.env.offline {
		if cached.Model == "" {
			return Files{}, fmt.Errorf("--offline or HF_HUB_OFFLINE is set and the model is not in %s", f.cache.dir)
		}
		if projector == projectorMissing {
			f.report.line("warning: the model takes no images, since its projector is not downloaded: start it once without --offline")
		}
		return cached, nil
	}

	canFallBack := cached.Model != "" && projector != projectorMissing
	head, err := f.retryListing(ctx, canFallBack, w.list)
	if err == nil {
		canFallBack = canFallBack && !f.mustDownload
		f.hasFallback = canFallBack
		var files Files
		if files, err = f.fetchHead(ctx, head, w); err == nil {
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
	return cached, nil
}

func (f fetcher) fetchHead(ctx context.Context, head listing, w want) (Files, error) {
	parts, err := w.pick(head.paths())
	if err != nil {
		return Files{}, err
	}
	files := Files{Model: f.cache.snapshotPath(head.commit, parts[0])}
	if projector := pickProjector(head.paths(), parts[0]); w.withProjector && len(projector) > 0 {
		// It comes first, so that an interrupted download leaves no model that seems to need none.
		files.Projector, parts = f.cache.snapshotPath(head.commit, projector[0]), append(projector, parts...)
	}
	defer f.cache.noteProjectors(head)
	for _, part := range parts {
		if err := f.ensureFile(ctx, head.commit, head.files[part]); err != nil {
			return Files{}, fmt.Errorf("%s: %w", part, err)
		}
	}
	if err := f.cache.setMain(head.commit); err != nil {
		// The model is usable, and finding it again does not depend on the ref.
		f.report.line("cannot record the revision: %v", err)
	}
	return files, nil
}

func explainDiskFull(err error, cacheDir string) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("disk full: make room in %s and run again to resume, or point LLAMA_CACHE elsewhere: %w", cacheDir, err)
	}
	return err
}
