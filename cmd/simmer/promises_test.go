package main

import (
	"testing"

	"simmer/cmd/simmer/internal/cache"
	"simmer/internal/testkit"
)

func TestPromisedSubcommands(t *testing.T) {
	var lines []string
	for name := range commands {
		lines = append(lines, "simmer "+name)
	}
	for _, name := range cache.Actions() {
		lines = append(lines, "simmer cache "+name)
	}
	testkit.RequireKept(t, "subcommands.txt", lines)
}
