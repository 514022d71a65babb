// Package about prints what a flag asks for in place of serving: the help, the version, devices, downloads or a completion script.
package about

import (
	"fmt"
	"strings"

	"simmer/cmd/simmer/internal/flags"
	"simmer/cmd/simmer/internal/hub"
	"simmer/llama"
)

// Printout returns what the flags ask to have printed in place of serving, or nil.
func Printout(c *flags.Config) func() error {
	switch {
	case c.Help:
		return printHelp
	case c.Version:
		return PrintVersion
	case c.ListDevices:
		return printDevices
	case c.ListCached:
		return printCachedModels
	case c.Completion:
		return printCompletion
	}
	return nil
}

// Commit is set by the Makefile, since GOFLAGS or a missing .git can turn Go's own stamp off.
var Commit = "(unknown commit)"

func PrintVersion() error {
	engine := llama.Engine()
	text := fmt.Sprintf("simmer %s\nllama.cpp %s\nbackends: %s\nCPU features: %s\n",
		Commit, engine.Build, strings.Join(engine.Backends, " "), strings.Join(engine.CPUFeatures, " "))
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

func printCachedModels() error {
	specs, err := hub.Cached()
	if err != nil {
		return err
	}
	// Scripts read llama-server's format.
	text := fmt.Sprintf("number of models in cache: %d\n", len(specs))
	for i, spec := range specs {
		text += fmt.Sprintf("%4d. %s\n", i+1, spec)
	}
	_, err = fmt.Print(text)
	return err
}
