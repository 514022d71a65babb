// Package keys is the subcommand that edits the file of --keys.
package keys

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"simmer/cmd/simmer/internal/flags"
)

const usage = `Usage:
  simmer keys add NAME     give a person a new key, and print it
  simmer keys remove NAME  revoke a person's key
  simmer keys list         show the people and their rights, without their keys

All take --keys FILE, or SIMMER_KEYS_FILE. A server with that file follows it by itself. add also takes:
  --admin           may load, unload and delete models, and sees everyone's counts
  --weight X        share of a busy server (default: 1)
  --max-requests N  most requests at once (default: no limit)
  --models NAMES    the models allowed, comma-separated (default: all)
  --key KEY         a key that is in use already, so that its cache is kept
`

// request is what an action is asked to do.
type request struct {
	file, name string
	// settings are those of add that were given, by their names in the file.
	settings   map[string]string
	out, notes io.Writer
}

var actions = map[string]func(request) error{"add": request.add, "remove": request.remove, "list": request.list}

// Actions returns the actions, sorted.
func Actions() []string { return slices.Sorted(maps.Keys(actions)) }

// Run is simmer keys.
func Run(_ context.Context, args []string) error { return run(args, os.Getenv, os.Stdout, os.Stderr) }

// run writes only a new key or the list to out, so that it can be piped, and all else to notes.
func run(args []string, getenv func(string) string, out, notes io.Writer) error {
	words, given, err := splitLine(args)
	if errors.Is(err, flag.ErrHelp) {
		_, err := io.WriteString(out, usage)
		return err
	}
	if err != nil {
		return fmt.Errorf("%w: simmer keys --help lists the flags", err)
	}
	file, isGiven := given["keys"]
	if delete(given, "keys"); !isGiven {
		file = getenv("SIMMER_KEYS_FILE")
	}
	r := request{file: flags.ExpandHome(file), settings: given, out: out, notes: notes}
	switch {
	case len(words) == 2 && (words[0] == "add" || words[0] == "remove"):
		r.name = strings.TrimSpace(words[1])
	case !slices.Equal(words, []string{"list"}):
		return errors.New("usage: simmer keys add NAME|remove NAME|list --keys FILE: simmer keys --help explains it")
	}
	switch {
	case file == "":
		return errors.New("name the file with --keys FILE or SIMMER_KEYS_FILE")
	case words[0] != "add" && len(given) > 0:
		return fmt.Errorf("keys %s does not use --%s", words[0], slices.Sorted(maps.Keys(given))[0])
	}
	return actions[words[0]](r)
}

// splitLine takes flags on either side of the words.
func splitLine(args []string) (words []string, given map[string]string, err error) {
	set := flag.NewFlagSet("keys", flag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.Bool("admin", false, "")
	for _, name := range []string{"keys", "key", "weight", "max-requests", "models"} {
		set.String(name, "", "")
	}
	for err = set.Parse(args); err == nil && set.NArg() > 0; err = set.Parse(set.Args()[1:]) {
		words = append(words, set.Arg(0))
	}
	given = map[string]string{}
	set.Visit(func(f *flag.Flag) {
		given[f.Name] = f.Value.String()
		// An empty shell variable leaves the next flag in the value's place.
		if strings.HasPrefix(given[f.Name], "--") {
			err = cmp.Or(err, fmt.Errorf("--%s needs a value", f.Name))
		}
	})
	return words, given, err
}

func (r request) add() error {
	if _, isGiven := r.settings["key"]; !isGiven {
		r.settings["key"] = "sk-" + rand.Text()
	}
	section, key, err := newSection(r.name, r.settings)
	if err != nil {
		return err
	}
	err = r.edit(func(file *flags.KeysFile) ([]string, error) {
		if file.Find(r.name) != nil {
			return nil, fmt.Errorf("%s is there already: to give a new key, remove the person first", r.name)
		}
		lines := withoutLastBlanks(file.Lines)
		if len(lines) > 0 {
			lines = append(lines, "")
		}
		return append(lines, section...), nil
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(r.notes, "Added %s to %s.\n", r.name, r.file)
	_, err = fmt.Fprintln(r.out, key)
	return err
}

// newSection returns a person's lines, and the key as a server will read it from them.
func newSection(name string, settings map[string]string) (lines []string, key string, err error) {
	if err := flags.CheckPersonName(name); err != nil {
		return nil, "", err
	}
	lines = []string{"[" + name + "]"}
	for _, setting := range []string{"key", "admin", "weight", "max-requests", "models"} {
		value, isGiven := settings[setting]
		switch {
		case !isGiven:
			continue
		case strings.ContainsAny(value, "\r\n"):
			return nil, "", fmt.Errorf("--%s has a line break", setting)
		case setting == "key" && strings.ContainsFunc(value, needsQuotes):
			value = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + `"`
		}
		lines = append(lines, setting+" = "+value)
	}
	parsed, err := flags.ParseKeysFile(strings.Join(lines, "\n"))
	if err != nil {
		return nil, "", fmt.Errorf("--%w", errors.Unwrap(err)) // without the line's number, it begins with the setting
	}
	return lines, parsed.Sections[0].Key, nil
}

func needsQuotes(r rune) bool {
	return !strings.ContainsRune("-_", r) && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}

func (r request) remove() error {
	err := r.edit(func(file *flags.KeysFile) (lines []string, _ error) {
		section := file.Find(r.name)
		switch {
		case section == nil:
			return nil, fmt.Errorf("no one is named %q: simmer keys list shows the names", r.name)
		case section.Key != "" && len(file.People()) == 1:
			return nil, fmt.Errorf("%s has the last key, and a server ignores a file without any: add another person first", section.Name)
		}
		for i, line := range file.Lines {
			// The gap after the section goes with it, if there is one before it.
			isSecondGap := i == slices.Max(section.Lines) && isBlank(line) && (len(lines) == 0 || isBlank(lines[len(lines)-1]))
			if !slices.Contains(section.Lines, i+1) && !isSecondGap {
				lines = append(lines, line)
			}
		}
		return lines, nil
	})
	if err == nil {
		fmt.Fprintf(r.notes, "Removed %s from %s.\n", r.name, r.file)
	}
	return err
}

func (r request) list() error {
	text, err := flags.ReadKeysText(r.file)
	if err != nil {
		return fmt.Errorf("%s: %w", r.file, err)
	}
	file, err := flags.ParseKeysFile(text)
	if err != nil {
		return fmt.Errorf("%s: %w", r.file, err)
	}
	table := tabwriter.NewWriter(r.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tROLE\tWEIGHT\tMAX-REQUESTS\tMODELS")
	for _, p := range file.Sections {
		role, limit := "user", "any"
		if p.Key == "" {
			role = "revoked"
		} else if p.IsAdmin {
			role = "admin"
		}
		if p.MaxRequests > 0 {
			limit = strconv.Itoa(p.MaxRequests)
		}
		fmt.Fprintf(table, "%s\t%s\t%v\t%s\t%s\n", p.Name, role, p.Weight, limit, cmp.Or(strings.Join(p.Models, ", "), "all"))
	}
	return table.Flush()
}
