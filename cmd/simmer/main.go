// Simmer is an inference server for GGUF models that prefills each prefix once.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"simmer/cmd/simmer/internal/hub"
)

// commands are the subcommands. Without one, simmer serves.
var commands = map[string]func(ctx context.Context, args []string) error{
	"pull":    pull,
	"cache":   manageCache,
	"connect": connect,
	"doctor":  doctor,
	"bench":   benchmark,
}

const usage = `Usage:
  simmer -m FILE [flags]           serve a model
  simmer -hf REPO[:QUANT] [flags]  download a model from Hugging Face and serve it
  simmer pull REPO[:QUANT]         download a model and print its path
  simmer cache list|verify|clear   look after the disk cache (takes --cache-dir)
  simmer connect CLIENT [URL]      print the configuration of pi, opencode, codex or claude
  simmer doctor [URL|FILE]         rank what breaks the cache, or check a template (takes -m)
  simmer bench TARGET...           measure a GGUF file or a server, or compare them
`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal then ends the process at once.
	context.AfterFunc(ctx, stop)

	command, args := serve, os.Args[1:]
	if len(args) > 0 && commands[args[0]] != nil {
		command, args = commands[args[0]], args[1:]
	}
	if err := command(ctx, args); err != nil {
		_, _ = fmt.Fprintln(lastWords, "simmer:", err)
		os.Exit(1)
	}
}

func pull(ctx context.Context, args []string) error {
	if len(args) != 1 {
		return errors.New("usage: simmer pull REPO[:QUANT]")
	}
	path, err := hub.Options{Progress: os.Stderr}.Model(ctx, args[0], "")
	if err == nil {
		fmt.Println(path)
	}
	return err
}
