// Package cache is the subcommand that lists, verifies, clears and trims the disk cache.
package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"simmer/cmd/simmer/internal/api"
	"simmer/cmd/simmer/internal/flags"
	"simmer/server"
	"simmer/slots"
)

const usage = `Usage:
  simmer cache list                   show what is stored
  simmer cache list URL               show a running server's conversations and pins; takes --api-key
  simmer cache verify                 check every file, and remove damaged ones
  simmer cache clear                  remove what is stored
  simmer cache trim --cache-disk MiB  shrink the folder to that size, and forget its larger budgets

All take --cache-dir. For a part of the cache, list and clear take these, which no variable stands in for:
  -m FILE, -hf REPO[:QUANT]  one model, with --shard or --hf-file if it is served with those
  --api-key KEYS             what these keys stored without a salt; or --api-key-file FILE
  --cache-salt SALT          what was stored with this cache_salt, under those keys or none; may be repeated
`

// request is what an action is asked to do.
type request struct {
	dir       string
	selection slots.Selection
	diskMiB   *int
	out       io.Writer
}

var actions = map[string]struct {
	run  func(request) error
	uses []string
}{
	"list":   {request.list, selectionFlags},
	"clear":  {request.clear, selectionFlags},
	"verify": {request.verify, []string{"--cache-dir"}},
	"trim":   {request.trim, []string{"--cache-dir", "--cache-disk"}},
}

// Actions returns the actions, sorted.
func Actions() []string { return slices.Sorted(maps.Keys(actions)) }

// Run is simmer cache.
func Run(ctx context.Context, args []string) error {
	return run(ctx, args, os.Getenv, os.Stdout)
}

func run(ctx context.Context, args []string, getenv func(string) string, out io.Writer) error {
	salts, args, err := splitSalts(args)
	if err != nil {
		return err
	}
	operands, flagArgs := flags.SplitOperands(args)
	name := append(operands, "list")[0]
	action, known := actions[name]
	if err := flags.CheckSyntax(flagArgs); err != nil {
		return err
	}
	switch {
	case name == "list" && len(operands) == 2 && len(salts) <= 1 && api.IsAddress(operands[1]):
		return listServer(ctx, operands[1], flagArgs, orEmpty(salts)[0], out)
	case !known || len(operands) > 1:
		return errors.New("usage: simmer cache list|verify|clear|trim [flags]: simmer cache --help explains it")
	case len(salts) > 0 && !slices.Contains(action.uses, saltFlag):
		return fmt.Errorf("cache %s does not use %s", name, saltFlag)
	}
	// A shell that runs a server names its key and model too, and those must not decide what is removed.
	c, err := flags.ParseSubcommand("cache "+name, flagArgs, action.uses, getenv, "SIMMER_CACHE_DIR")
	if err != nil {
		return err
	}
	if c.Help {
		_, err := io.WriteString(out, usage)
		return err
	}
	command := request{diskMiB: c.DiskMiB, out: out}
	if command.dir, err = c.ResolveCacheDir(); err != nil {
		return err
	}
	if command.selection, err = selectStored(ctx, c, salts); err != nil {
		return err
	}
	return action.run(command)
}

func (c request) say(format string, args ...any) {
	_, _ = fmt.Fprintf(c.out, format+"\n", args...)
}

func (c request) isPartial() bool {
	return c.selection.Model != "" || len(c.selection.Namespaces) > 0
}

func (c request) list() error {
	stored, err := slots.ListStored(c.dir, c.selection)
	history, historyErr := server.HistoryBytes(c.dir, c.selection)
	switch {
	case err != nil:
		return err
	case len(stored) > 0:
		err = c.printTable(stored)
	case history > 0:
	case c.isPartial():
		c.say("Nothing of that is stored in %s", c.dir)
	default:
		c.say("Nothing is stored in %s", c.dir)
	}
	c.mentionHistory(history)
	return errors.Join(err, historyErr, c.mentionUnattributed())
}

func (c request) mentionHistory(bytes int64) {
	if bytes > 0 {
		c.say("The history of requests and stored responses take %s", humanize.IBytes(uint64(bytes)))
	}
}

func (c request) printTable(stored []slots.Stored) error {
	table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "MODEL (SHA-256)\tTOKENS\tBLOCKS\tCHECKPOINTS\tSIZE\tNAMESPACES\tLAYOUT\tENGINE")
	for _, s := range stored {
		_, _ = fmt.Fprintf(table, "%.12s\t%d\t%d\t%d\t%s\t%d\t%s\t%s\n",
			s.Model, s.Tokens, s.Blocks, s.Checkpoints, humanize.IBytes(uint64(s.Bytes)), s.Namespaces, s.Layout, s.Engine)
	}
	return table.Flush()
}

// mentionUnattributed tells of state that may be the named keys' too. A namespace is one hash of a key and a salt,
// so it cannot be traced to the key without the salt.
func (c request) mentionUnattributed() error {
	if len(c.selection.Namespaces) == 0 {
		return nil
	}
	all, allErr := c.storedBytes(slots.Selection{Model: c.selection.Model})
	named, namedErr := c.storedBytes(c.selection)
	if rest := all - named; rest > 0 {
		c.say("Another %s is stored under other keys, salts or web pages. The folder does not tell whose it is:\n"+
			"what a key sent with a cache_salt is found only with %s, and what a web page sent only without --api-key.",
			humanize.IBytes(uint64(rest)), saltFlag)
	}
	return errors.Join(allErr, namedErr)
}

// storedBytes counts the history too.
func (c request) storedBytes(selection slots.Selection) (int64, error) {
	bytes, historyErr := server.HistoryBytes(c.dir, selection)
	stored, err := slots.ListStored(c.dir, selection)
	for _, s := range stored {
		bytes += s.Bytes
	}
	return bytes, errors.Join(err, historyErr)
}

func (c request) verify() error {
	sound, damage, err := slots.VerifyStored(c.dir)
	if err != nil {
		return err
	}
	for _, cause := range damage {
		c.say("%v", cause)
	}
	c.say("%d sound, %d damaged", sound, len(damage))
	if len(damage) > 0 {
		return errors.New("the damaged items were removed, and will be recomputed when they are needed")
	}
	return nil
}

func (c request) clear() error {
	freed, err := slots.ClearStored(c.dir, c.selection)
	history, historyErr := server.ClearHistory(c.dir, c.selection)
	freed, err = freed+history, errors.Join(err, historyErr)
	switch {
	case err != nil:
		return err
	case !c.isPartial():
		c.say("Cleared %s, for all models and keys", c.dir)
	case freed == 0:
		c.say("Nothing of that is stored in %s", c.dir)
	default:
		c.say("Cleared %s from %s", humanize.IBytes(uint64(freed)), c.dir)
	}
	return c.mentionUnattributed()
}

func (c request) trim() error {
	if c.diskMiB == nil || *c.diskMiB < 0 {
		return errors.New("cache trim needs the size to shrink to: --cache-disk MiB")
	}
	budget := flags.Budget(c.diskMiB, nil)
	if err := errors.Join(slots.TrimStored(c.dir, budget), server.TrimHistory(c.dir, budget)); err != nil {
		return err
	}
	c.say("The cache in %s takes %s", c.dir, humanize.IBytes(uint64(slots.StoredBytes(c.dir))))
	history, err := server.HistoryBytes(c.dir, slots.Selection{})
	c.mentionHistory(history)
	return err
}
