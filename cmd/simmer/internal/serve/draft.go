package serve

import (
	"context"
	"log/slog"
	"strings"

	"simmer/cmd/simmer/internal/flags"
	"simmer/llama"
	"simmer/slots"
)

// loadDraftModel returns nil if there is none.
func loadDraftModel(ctx context.Context, c *flags.Config, m *loaded) (*llama.Model, error) {
	if !c.Draft.UsesModel() {
		return nil, nil
	}
	path, _, err := flags.FindModel(ctx, c.Draft.Model)
	if err != nil {
		return nil, flags.AboutDraftModel(err)
	}
	model, err := llama.Load(path, c.Draft.Model.Weights)
	if err != nil {
		return nil, flags.AboutDraftModel(err)
	}
	m.releases = append(m.releases, model.Close)
	slog.Info("draft model "+path, "type", model.Info().Description)
	return model, nil
}

// drafting takes the result of loadDraftModel, and the pool to draft for.
func drafting(c *flags.Config, m *loaded, model *llama.Model, pool *llama.Context) (_ slots.Drafting, err error) {
	asked := c.Draft.Types != nil || model != nil
	if pool.Shape().WholeState {
		if asked && (model != nil || c.Draft.UsesNGrams()) {
			slog.Warn("drafting is off: a model that is cached as whole sequences cannot take a draft back")
		}
		return slots.Drafting{}, nil
	}
	options := slots.Drafting{NGrams: c.Draft.UsesNGrams(), MaxTokens: max(0, c.Draft.MaxTokens), MinModelTokens: c.Draft.MinTokens, CachedOnly: !asked}
	var types []string
	if options.NGrams {
		types = append(types, "ngram-simple")
	}
	if model != nil {
		types = append(types, "draft-simple")
		if options.Model, err = model.NewDrafter(pool, c.Draft.Model.Context, float64(c.Draft.MinChance)); err == nil {
			m.releases = append(m.releases, options.Model.Close)
		}
	}
	m.DraftTypes = strings.Join(types, ",")
	return options, flags.AboutDraftModel(err)
}
