package serve

import (
	"log/slog"
	"strings"

	"github.com/dustin/go-humanize"

	"simmer/cmd/simmer/internal/about"
	"simmer/cmd/simmer/internal/flags"
	"simmer/llama"
)

// openEngine loads the weights and makes their pool, with room left for the projector, if there is one.
func openEngine(c *flags.Config, path, projector string, drafts draftFiles) (*llama.Model, *llama.Context, error) {
	weights, context := drafts.engineOptions(c)
	limits := fitLimits(c)
	// First, so that the engine describes its devices before the model takes their memory.
	limits.RAM = machineRAM()
	limits.Grow, limits.Exclusive = true, !c.SharesDevices
	limits.Projector, limits.ProjectorOptions = projector, c.ProjectorOptions()
	var fitErr error
	if !c.NoFit {
		var changes []string
		if changes, fitErr = llama.Fit(path, &weights, &context, limits); len(changes) > 0 {
			slog.Info("for the memory that is free, --fit chose " + strings.Join(changes, " "))
		}
	}
	model, pool, err := loadEngine(path, weights, context)
	if err != nil && drafts.head != nil && drafts.headIsOptional {
		drafts.head, drafts.headLeftOut = nil, err
		return openEngine(c, path, projector, drafts)
	}
	if err != nil {
		return nil, nil, err
	}
	// Only now, since a file that cannot be loaded cannot be fitted either, and one message says that better.
	if fitErr != nil {
		slog.Warn("--fit could not make sure that the model fits", "cause", fitErr)
	}
	slog.Info("weights: " + model.Placement())
	if !pool.Shape().EncoderOnly {
		slog.Info("pool: " + pool.Placement())
		slog.Info("the architecture " + pool.Caching())
		drafts.log()
	}
	return model, pool, nil
}

func loadEngine(path string, weights llama.ModelOptions, context llama.ContextOptions) (*llama.Model, *llama.Context, error) {
	model, err := llama.Load(path, weights)
	if err != nil {
		return nil, nil, err
	}
	pool, err := model.NewContext(context)
	if err != nil {
		model.Close()
		return nil, nil, err
	}
	return model, pool, nil
}

func logEngine() {
	engine := llama.Engine()
	slog.Info("simmer " + about.Commit + " on llama.cpp " + engine.Build)
	for _, device := range engine.Devices {
		slog.Info("device "+device.Name, "description", device.Description, "free", humanize.IBytes(device.FreeBytes))
	}
	slog.Info("CPU features: " + strings.Join(engine.CPUFeatures, " "))
	if unused := engine.UnusedCPUFeatures; len(unused) > 0 {
		slog.Warn("this CPU has " + strings.Join(unused, ", ") + ", which the engine does not use: one built for this machine can be several times faster (docs/install.md)")
	}
}
