package main

import (
	"testing"

	"simmer/cmd/simmer/internal/cache"
	"simmer/cmd/simmer/internal/keys"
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
	for _, name := range keys.Actions() {
		lines = append(lines, "simmer keys "+name)
	}
	testkit.RequireKept(t, "subcommands.txt", lines)
}
