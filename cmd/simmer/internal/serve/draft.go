package serve

import (
	"log/slog"
	"strings"

	"simmer/cmd/simmer/internal/flags"
	"simmer/llama"
	"simmer/slots"
)

// loadDraftModel returns nil for an empty path.
func loadDraftModel(c *flags.Config, m *loaded, path string) (*llama.Model, error) {
	if path == "" {
		return nil, nil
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
	asked := c.Draft.Types != nil || c.Draft.UsesFile()
	if pool.Shape().WholeState {
		if asked && (model != nil || c.Draft.UsesNGrams()) {
			slog.Warn("drafting is off: a model that is cached as whole sequences cannot take a draft back")
		}
		return slots.Drafting{}, nil
	}
	options := slots.Drafting{
		NGrams: c.Draft.UsesNGrams(), MaxTokens: max(0, c.Draft.MaxTokens), MinModelTokens: c.Draft.MinTokens, CachedOnly: !asked, OnGPU: c.Weights.Offloads(),
	}
	var types []string
	if options.NGrams {
		types = append(types, "ngram-simple")
	}
	if head := pool.Head(); head != nil {
		options.Head, types = head, append(types, "draft-"+string(head.Kind()))
	}
	if model != nil {
		types = append(types, "draft-simple")
		if options.Model, err = model.NewDrafter(pool, c.Draft.Model.Context, c.Draft.MinChanceOr(0.75)); err == nil {
			m.releases = append(m.releases, options.Model.Close)
		}
	}
	m.DraftTypes = strings.Join(types, ",")
	return options, flags.AboutDraftModel(err)
}
