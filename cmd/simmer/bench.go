package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"simmer/cmd/simmer/internal/bench"
	checkup "simmer/cmd/simmer/internal/doctor"
)

const benchUsage = `Usage:
  simmer bench MODEL.gguf               start Simmer on a model, and measure it
  simmer bench URL                      measure a running OpenAI-compatible server (takes --api-key, and -m NAME)
  simmer bench MODEL.gguf llama-server  compare: a program is started on the same model and flags
  simmer bench TARGET TARGET...         compare any of these in alternating runs; "simmer" is this program

  --workloads LIST  all, or some of: prefill, decode, streams, idle, questions, agents, conversations, edits,
                    compaction, restart, rewrite, turns, timestamp. NAME:X multiplies the sizes of one by X.
                    (default: ` + bench.DefaultWorkloads + `)
  --replay FILE     send the request bodies in a JSON or JSON Lines file; - is standard input
  --scale X         multiply the sizes of all workloads (default: 1)
  --repeats N       runs of each workload on each target (default: 3)
  --json FILE       write the figures and each request's timing
  --chart FILE      write an SVG chart of the wait for each turn

Other flags, such as -c, -ngl and -hf, go to every server that is started. Flags for one target go in quotes
with it: 'llama-server --spec-type ngram-mod'.
`

// benchFlags are bench's own. Each takes a value.
var benchFlags = []string{"--workloads", "--replay", "--scale", "--repeats", "--json", "--chart"}

func benchmark(ctx context.Context, args []string) error {
	line, err := splitBenchLine(args)
	if err != nil {
		return err
	}
	line.overrideModelVariables()
	c, err := parseFlags(slices.Concat(line.serverFlags...), os.Getenv)
	switch {
	case err != nil:
		return err
	case c.help:
		_, err := fmt.Print(benchUsage)
		return err
	case c.printout() != nil:
		return c.printout()()
	}
	options, err := line.options(os.Stdin, os.Stderr)
	if err != nil {
		return err
	}
	if options.Targets, err = line.resolveTargets(c); err != nil {
		return err
	}
	// A server's own download would show no progress.
	if slices.ContainsFunc(options.Targets, isStarted) {
		if _, _, err := findModel(ctx, c); err != nil {
			return err
		}
	}
	// No second Ctrl-C, closed terminal or closed pipe may end the process before its servers are gone.
	signal.Ignore(syscall.SIGPIPE)
	endings := []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT}
	if !signal.Ignored(syscall.SIGHUP) {
		endings = append(endings, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(ctx, endings...)
	defer stop()
	options.Out, options.Progress = os.Stdout, os.Stderr
	return bench.Run(ctx, options)
}

// benchLine is a command line, taken apart.
type benchLine struct {
	targets []string
	own     map[string]string
	// serverFlags has each flag with its values.
	serverFlags [][]string
}

func splitBenchLine(args []string) (benchLine, error) {
	line := benchLine{own: map[string]string{}}
	for len(args) > 0 {
		name, value, attached := strings.Cut(args[0], "=")
		taken := 1
		switch f, known := findFlag(args[0]); {
		case slices.Contains(benchFlags, name):
			if !attached && len(args) > 1 {
				value, taken = args[1], 2
			}
			if value == "" || strings.HasPrefix(value, "--") {
				return line, fmt.Errorf("%s needs a value: simmer bench --help explains it", name)
			}
			line.own[name] = value
		case known:
			taken = min(1+f.arguments(args[1:]), len(args))
			fallthrough
		case strings.HasPrefix(name, "-"):
			if i := slices.IndexFunc(benchFlags, func(own string) bool { return own == name+"s" || own == "-"+name }); i >= 0 {
				return line, fmt.Errorf("unknown flag %s: did you mean %s?", name, benchFlags[i])
			}
			line.serverFlags = append(line.serverFlags, args[:taken])
		default:
			line.targets = append(line.targets, args[0])
		}
		args = args[taken:]
	}
	return line, nil
}

// options reads bench's own flags.
func (l benchLine) options(stdin io.Reader, warnings io.Writer) (o bench.Options, err error) {
	o.JSON, o.Chart = expandHome(l.own["--json"]), expandHome(l.own["--chart"])
	used := slices.Concat(l.targets, []string{expandHome(l.own["--replay"])})
	for _, path := range []string{o.JSON, o.Chart} {
		if path != "" && slices.ContainsFunc(used, func(other string) bool { return filepath.Clean(other) == filepath.Clean(path) }) {
			return o, fmt.Errorf("%s would be overwritten: --json and --chart need files of their own", path)
		}
		used = append(used, path)
	}
	if o.Repeats, err = strconv.Atoi(cmp.Or(l.own["--repeats"], "3")); err != nil || o.Repeats < 1 {
		return o, fmt.Errorf("--repeats %q: must be a whole number, 1 or more", l.own["--repeats"])
	}
	scale, err := bench.ParseScale(cmp.Or(l.own["--scale"], "1"))
	if err != nil {
		return o, fmt.Errorf("--scale %q: %w", l.own["--scale"], err)
	}
	if l.own["--workloads"] != "" || l.own["--replay"] == "" {
		if o.Workloads, err = bench.ParseWorkloads(cmp.Or(l.own["--workloads"], bench.DefaultWorkloads), scale); err != nil {
			return o, fmt.Errorf("--workloads: %w", err)
		}
	}
	if path := l.own["--replay"]; path != "" {
		recorded, err := readRecorded(path, stdin, warnings)
		if err != nil {
			return o, err
		}
		o.Workloads = append(o.Workloads, bench.Replay(recorded, scale))
	}
	return o, nil
}

// readRecorded leaves out, with a warning, what is not a request.
func readRecorded(path string, stdin io.Reader, warnings io.Writer) (recorded []bench.Recorded, err error) {
	name, data, err := readInput(path, stdin)
	if err != nil {
		return nil, err
	}
	requests, err := checkup.ReadRequests(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	for _, r := range requests {
		if place, route, body, problem := r.Parts(); problem == "" {
			recorded = append(recorded, bench.Recorded{Place: place, Route: route, Body: body})
		} else {
			_, _ = fmt.Fprintf(warnings, "%s: leaving out %s: %s\n", name, place, problem)
		}
	}
	if len(recorded) == 0 {
		return nil, fmt.Errorf("%s: no request in it can be sent", name)
	}
	return recorded, nil
}
