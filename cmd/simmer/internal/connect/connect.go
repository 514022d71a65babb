// Package connect is the subcommand that prints or writes an agent's configuration for a running server.
package connect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"simmer/cmd/simmer/internal/flags"
)

const usage = "usage: simmer connect pi|opencode|codex|claude [URL] [--write] [--model NAME] [--host HOST] [--port PORT] [--api-key KEY | --api-key-file FILE]"

const help = usage + `

Prints the client's configuration. --write merges it into the client's own file, and keeps a backup.

The file is found as the client finds it: by PI_CODING_AGENT_DIR; OPENCODE_CONFIG_DIR, OPENCODE_CONFIG or
XDG_CONFIG_HOME; CODEX_HOME; or CLAUDE_CONFIG_DIR. If a key is written, other users lose their access to the file.`

// usedFlags are the flags of serving that say how to reach a server, and which of its models to use.
var usedFlags = []string{"--model", "--host", "--port", "--api-key", "--api-key-file"}

// Run is simmer connect.
func Run(ctx context.Context, args []string) error {
	return run(ctx, args, os.Getenv, os.Stdout, os.Stderr)
}

// run writes only the configuration to out, so that it can be piped, and all else to notes.
func run(ctx context.Context, args []string, getenv func(string) string, out, notes io.Writer) error {
	line, err := splitLine(args)
	if err != nil {
		return err
	}
	// The other variables may name files that exist only where the server was started.
	c, err := flags.ParseSubcommand("connect", line.flags, usedFlags, getenv, "LLAMA_ARG_HOST", "LLAMA_ARG_PORT", "LLAMA_API_KEY")
	switch {
	case err != nil:
		return err
	case c.Help:
		_, err := fmt.Fprintln(out, help)
		return err
	case len(line.words) == 0 || len(line.words) > 2:
		return errors.New(usage)
	}
	name := line.words[0]
	client, known := clients[name]
	if !known {
		return fmt.Errorf("unknown client %q: choose pi, opencode, codex or claude", name)
	}
	server, err := locate(c, line.words[1:])
	if err != nil {
		return err
	}
	if err := server.describe(ctx, c.ModelPath, notes); err != nil {
		return err
	}
	var directions string
	if line.write {
		err = writeClientFiles(client, server, getenv, notes)
	} else {
		_, err = io.WriteString(out, client.configuration(server))
		directions = client.directions(server)
	}
	if err != nil {
		return err
	}
	directions += server.modelNotes(client.listsModels) + "Then run: " + client.command(server) + "\n"
	if server.context < client.leastContext {
		directions += fmt.Sprintf("Warning: a context of %d tokens leaves %s little or no room to work. Serve with -c %d or more.\n",
			server.context, name, client.leastContext)
	}
	_, err = io.WriteString(notes, directions)
	return err
}

// commandLine is a command line, taken apart.
type commandLine struct {
	// words are the client and the URL. Flags may stand on either side of them.
	words, flags []string
	write        bool
}

func splitLine(args []string) (line commandLine, err error) {
	line.words, line.flags = flags.SplitOperands(args)
	for i := slices.Index(line.flags, "--write"); i >= 0; i = slices.Index(line.flags, "--write") {
		if n, _ := flags.CountValues(line.flags[max(0, i-1)], nil); n > 0 {
			return line, flags.MissingValue(line.flags[i-1], "--write")
		}
		line.write, line.flags = true, slices.Delete(line.flags, i, i+1)
	}
	return line, nil
}
