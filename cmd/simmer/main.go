// Simmer is an inference server for GGUF models that prefills each prefix once.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"simmer/cmd/simmer/internal/bench"
	"simmer/cmd/simmer/internal/cache"
	"simmer/cmd/simmer/internal/connect"
	"simmer/cmd/simmer/internal/doctor"
	"simmer/cmd/simmer/internal/flags"
	"simmer/cmd/simmer/internal/keys"
	"simmer/cmd/simmer/internal/logs"
	"simmer/cmd/simmer/internal/pull"
	"simmer/cmd/simmer/internal/serve"
)

//go:generate go test -run TestTheFlagReferenceIsCurrent ./internal/flags -update

// commands are the subcommands. Without one, simmer serves.
var commands = map[string]func(ctx context.Context, args []string) error{
	"pull":    pull.Run,
	"cache":   cache.Run,
	"connect": connect.Run,
	"doctor":  doctor.Run,
	"keys":    keys.Run,
	"bench":   bench.Run,
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal then ends the process at once.
	context.AfterFunc(ctx, stop)

	command, args := serve.Run, os.Args[1:]
	if len(args) > 0 && commands[args[0]] != nil {
		command, args = commands[args[0]], args[1:]
		flags.WarnOfUnknownVariables()
	}
	if err := command(ctx, args); err != nil {
		logs.PrintFatal(err)
		os.Exit(1)
	}
}
