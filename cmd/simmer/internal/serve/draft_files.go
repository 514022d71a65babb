package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"simmer/cmd/simmer/internal/flags"
	"simmer/cmd/simmer/internal/hub"
	"simmer/llama"
)

// draftFiles are what drafts beside the conversation.
type draftFiles struct {
	// head is nil, and model empty, if there is none.
	head  *llama.HeadOptions
	model string
	// headIsOptional means that nobody asked for the head, so it must not keep the model from starting.
	headIsOptional bool
	// headLeftOut is why a head that was found or asked for is not used.
	headLeftOut error
}

// findDrafts tells a head from a model in -md. Without a head there, it takes the one in the served model's file or repo.
func findDrafts(ctx context.Context, c *flags.Config, served hub.Files) (d draftFiles, err error) {
	if c.Draft.UsesFile() {
		if d, err = namedDraft(ctx, c); err != nil && !errors.Is(err, llama.ErrHeadNotRun) {
			return d, flags.AboutDraftModel(err)
		}
	}
	isNamed := d.head != nil
	if !isNamed && err == nil {
		d.head, err = offeredHead(c, served)
	}
	if d.head != nil {
		weights, pool := d.engineOptions(c)
		err = llama.CheckHead(served.Model, weights, pool)
	}
	d.headIsOptional = !isNamed && !c.Draft.AsksForHead()
	if err != nil && (errors.Is(err, llama.ErrHeadNotRun) || d.headIsOptional) {
		d.head, d.headLeftOut, err = nil, err, nil
	}
	return d, err
}

func namedDraft(ctx context.Context, c *flags.Config) (d draftFiles, err error) {
	files, err := flags.FindDraft(ctx, c)
	if err != nil {
		return d, err
	}
	path := cmp.Or(files.Head, files.Model)
	found, err := llama.FindHead(path, c.Draft.Model.Weights)
	isWanted := !c.Draft.AsksForHead() || slices.Contains(c.Draft.HeadKinds(), string(found.Kind))
	switch isModel := found.Kind == "" || found.InModel; {
	case err != nil:
	case isModel && (!c.Draft.AsksForHead() || slices.Contains(c.Draft.Types, "draft-simple")):
		d.model = path
	case isWanted:
		d.head = headOptions(c, found.Kind, path)
	default:
		err = fmt.Errorf("%s is %s, which is not what --spec-type asks for", path, describeHead(found.Kind))
	}
	return d, err
}

func describeHead(kind llama.HeadKind) string {
	if kind == "" {
		return "a model without a draft head"
	}
	return "a head for draft-" + string(kind)
}

func offeredHead(c *flags.Config, served hub.Files) (*llama.HeadOptions, error) {
	if slices.Contains(c.Draft.HeadKinds(), string(llama.MTP)) {
		// Loading the model says better what is wrong with its file.
		if own, err := llama.FindHead(served.Model, c.Weights); err != nil {
			return nil, nil //nolint:nilerr // see above
		} else if own.Kind == llama.MTP {
			return headOptions(c, llama.MTP, ""), nil
		}
	}
	if served.Head != "" {
		found, err := llama.FindHead(served.Head, c.Draft.Model.Weights)
		if err != nil {
			return nil, err
		}
		return headOptions(c, found.Kind, served.Head), nil
	}
	if c.Draft.AsksForHead() {
		return nil, fmt.Errorf("%w: the model has none of that kind, and -md names none", llama.ErrHeadNotRun)
	}
	return nil, nil
}

func headOptions(c *flags.Config, kind llama.HeadKind, path string) *llama.HeadOptions {
	own := c.Draft.Model
	return &llama.HeadOptions{Kind: kind, Path: path, Weights: own.Weights, Context: own.Context, MinChance: c.Draft.MinChanceOr(0)}
}

// engineOptions are those of the served model, with what its drafts need.
func (d draftFiles) engineOptions(c *flags.Config) (llama.ModelOptions, llama.ContextOptions) {
	weights, pool := c.Weights, c.Context
	weights.Head, pool.Embeddings, pool.Rollback = d.head, c.Serving.Embedding.Enabled, d.rollback(c)
	return weights, pool
}

// rollback is short, since each token of it multiplies the memory of recurrent state. It also has the engine cut mixed batches
// into more passes, which costs more than drafts from the conversation alone are likely to gain, so those must ask for it.
func (d draftFiles) rollback(c *flags.Config) int {
	const usual, forBlocks, most = 3, 7, 15
	switch {
	case d.head == nil && d.model == "" && (!c.Draft.UsesNGrams() || c.Draft.Types == nil):
		return 0
	case c.Draft.MaxTokens > 0:
		return min(c.Draft.MaxTokens, most)
	case d.head != nil && d.head.Kind == llama.DFlash:
		return forBlocks
	}
	return usual
}

func (d draftFiles) log() {
	switch {
	case d.headLeftOut != nil:
		slog.Warn("drafting without a head", "cause", d.headLeftOut)
	case d.head != nil:
		slog.Info("draft head "+cmp.Or(d.head.Path, "in the model's file"), "type", "draft-"+d.head.Kind)
	}
}
