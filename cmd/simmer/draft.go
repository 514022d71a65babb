package main

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"simmer/llama"
	"simmer/slots"
)

func aboutDraftModel(err error) error {
	if err != nil {
		return fmt.Errorf("the draft model: %w", err)
	}
	return nil
}

// loadDraftModel returns nil if there is none.
func loadDraftModel(ctx context.Context, c *config, m *loaded) (*llama.Model, error) {
	if !c.draft.usesModel() {
		return nil, nil
	}
	path, _, err := findModel(ctx, c.draft.model)
	if err != nil {
		return nil, aboutDraftModel(err)
	}
	model, err := llama.Load(path, c.draft.model.weights)
	if err != nil {
		return nil, aboutDraftModel(err)
	}
	m.releases = append(m.releases, model.Close)
	slog.Info("draft model "+path, "type", model.Info().Description)
	return model, nil
}

// drafting takes the result of loadDraftModel, and the pool to draft for.
func drafting(c *config, m *loaded, model *llama.Model, pool *llama.Context) (_ slots.Drafting, err error) {
	asked := c.draft.types != nil || model != nil
	if pool.Shape().WholeState {
		if asked && (model != nil || c.draft.usesNGrams()) {
			slog.Warn("drafting is off: a model that is cached as whole sequences cannot take a draft back")
		}
		return slots.Drafting{}, nil
	}
	options := slots.Drafting{NGrams: c.draft.usesNGrams(), MaxTokens: max(0, c.draft.maxTokens), MinModelTokens: c.draft.minTokens, CachedOnly: !asked}
	var types []string
	if options.NGrams {
		types = append(types, "ngram-simple")
	}
	if model != nil {
		types = append(types, "draft-simple")
		if options.Model, err = model.NewDrafter(pool, c.draft.model.context, float64(c.draft.minChance)); err == nil {
			m.releases = append(m.releases, options.Model.Close)
		}
	}
	m.DraftTypes = strings.Join(types, ",")
	return options, aboutDraftModel(err)
}
