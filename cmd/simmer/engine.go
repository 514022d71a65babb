package main

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/dustin/go-humanize"

	"simmer/llama"
)

// openEngine loads the weights and makes their pool, with room left for the projector, if there is one.
func openEngine(c *config, path, projector string) (*llama.Model, *llama.Context, error) {
	weights, context, limits := c.weights, c.context, c.fitLimits()
	context.Embeddings = c.serving.Embedding.Enabled
	// First, so that the engine describes its devices before the model takes their memory.
	limits.RAM = machineRAM()
	limits.Projector, limits.ProjectorOptions = projector, c.projectorOptions()
	var fitErr error
	if !c.noFit {
		var changes []string
		if changes, fitErr = llama.Fit(path, &weights, &context, limits); len(changes) > 0 {
			slog.Info("to fit in memory, --fit chose " + strings.Join(changes, " "))
		}
	}
	model, err := llama.Load(path, weights)
	if err != nil {
		return nil, nil, err
	}
	pool, err := model.NewContext(context)
	if err != nil {
		model.Close()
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
	}
	return model, pool, nil
}

func logEngine() {
	engine := llama.Engine()
	slog.Info("simmer " + commit + " on llama.cpp " + engine.Build)
	for _, device := range engine.Devices {
		slog.Info("device "+device.Name, "description", device.Description, "free", humanize.IBytes(device.FreeBytes))
	}
	slog.Info("CPU features: " + strings.Join(engine.CPUFeatures, " "))
	if unused := engine.UnusedCPUFeatures; len(unused) > 0 {
		slog.Warn("this CPU has " + strings.Join(unused, ", ") + ", which the engine does not use: one built for this machine can be several times faster (docs/building.md)")
	}
}

// commit is set by the Makefile, since GOFLAGS or a missing .git can turn Go's own stamp off.
var commit = "(unknown commit)"

func printVersion() error {
	engine := llama.Engine()
	text := fmt.Sprintf("simmer %s\nllama.cpp %s\nbackends: %s\nCPU features: %s\n",
		commit, engine.Build, strings.Join(engine.Backends, " "), strings.Join(engine.CPUFeatures, " "))
	for _, device := range engine.Devices {
		text += fmt.Sprintf("device %s: %s\n", device.Name, device.Description)
	}
	_, err := fmt.Print(text)
	return err
}

// printDevices keeps to llama-server's format, which launchers parse.
func printDevices() error {
	text := "Available devices:\n"
	for _, device := range llama.Engine().Devices {
		if device.Name != "CPU" {
			text += fmt.Sprintf("  %s: %s (%d MiB, %d MiB free)\n", device.Name, device.Description, device.TotalBytes>>20, device.FreeBytes>>20)
		}
	}
	_, err := fmt.Print(text)
	return err
}
