package main

import (
	"context"
	"slices"

	"simmer/llama"
)

// fitLimits are those of --fit, which must not take the memory that --models-memory-margin keeps free.
func (c *config) fitLimits() llama.FitOptions {
	limits := c.fit
	if !c.weights.Offloads() {
		return limits
	}
	limits.Margins = slices.Clone(limits.Margins)
	for i, margin := range limits.Margins {
		limits.Margins[i] = max(margin, c.models.memoryMargin)
	}
	return limits
}

// fitsOnDevices reports whether the memory that is free now takes the layers that the model asks to offload, at its
// smallest context, with the margin left over. RAM counts as unlimited, since mapped weights can be paged out.
func fitsOnDevices(ctx context.Context, c *config) bool {
	path, _, err := findModel(ctx, c)
	projector, projectorErr := projectorFile(ctx, c)
	if err != nil || projectorErr != nil || !c.weights.Offloads() {
		return true // a model that cannot be found is no reason to unload another
	}
	limits := llama.FitOptions{Margins: []int64{c.models.memoryMargin}, LeastContext: c.fit.LeastContext}
	limits.Projector, limits.ProjectorOptions = projector, c.projectorOptions()
	if limits.Projector, err = projectorFile(ctx, c); err != nil {
		return true
	}
	limits.ProjectorOptions = c.projectorOptions()
	weights, pool := c.weights, c.context
	weights.GPULayers = -1 // so that Fit says how many fit
	if _, err := llama.Fit(path, &weights, &pool, limits); err != nil {
		return false
	}
	keepsExperts := slices.Equal(weights.TensorPlaces, c.weights.TensorPlaces)
	return keepsExperts && (weights.GPULayers == -1 || c.weights.GPULayers > 0 && weights.GPULayers >= c.weights.GPULayers)
}
