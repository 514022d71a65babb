package serve

import (
	"context"
	"slices"

	"simmer/cmd/simmer/internal/flags"
	"simmer/llama"
)

// fitLimits are those of --fit, which must not take the memory that --models-memory-margin keeps free.
func fitLimits(c *flags.Config) llama.FitOptions {
	limits := c.Fit
	if !c.Weights.Offloads() {
		return limits
	}
	limits.Margins = slices.Clone(limits.Margins)
	for i, margin := range limits.Margins {
		limits.Margins[i] = max(margin, c.Models.MemoryMargin)
	}
	return limits
}

// fitsOnDevices reports whether the memory that is free now takes the layers that the model asks to offload, at its
// smallest context, with the margin left over. RAM counts as unlimited, since mapped weights can be paged out.
func fitsOnDevices(ctx context.Context, c *flags.Config) bool {
	files, _, err := flags.FindModelAndProjector(ctx, c)
	if err != nil || !c.Weights.Offloads() {
		return true // a model that cannot be found is no reason to unload another
	}
	limits := llama.FitOptions{Margins: []int64{c.Models.MemoryMargin}, LeastContext: c.Fit.LeastContext}
	limits.Projector, limits.ProjectorOptions = files.Projector, c.ProjectorOptions()
	drafts, _ := findDrafts(ctx, c, files) // loading will say what is wrong with them
	weights, pool := drafts.engineOptions(c)
	weights.GPULayers = -1 // so that Fit says how many fit
	if _, err := llama.Fit(files.Model, &weights, &pool, limits); err != nil {
		return false
	}
	keepsExperts := slices.Equal(weights.TensorPlaces, c.Weights.TensorPlaces)
	return keepsExperts && (weights.GPULayers == -1 || c.Weights.GPULayers > 0 && weights.GPULayers >= c.Weights.GPULayers)
}
