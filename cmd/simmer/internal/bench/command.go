package bench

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

	"simmer/cmd/simmer/internal/about"
	"simmer/cmd/simmer/internal/doctor"
	"simmer/cmd/simmer/internal/flags"
)

const usage = `Usage:
  simmer bench MODEL.gguf               start Simmer on a model, and measure it
  simmer bench URL                      measure a running OpenAI-compatible server (takes --api-key, and -m NAME)
  simmer bench MODEL.gguf llama-server  compare: a program is started on the same model and flags
  simmer bench TARGET TARGET...         compare any of these in alternating runs; "simmer" is this program

  --workloads LIST  all, or some of the workloads below, comma-separated.
                    NAME:X multiplies the sizes of one by X. NAME=N or NAME=N:X has N clients, as in team=16.
                    (default: ` + defaultWorkloads + `)
  --replay FILE     send the request bodies in a JSON or JSON Lines file; - is standard input
  --traces PATH     play the recorded sessions of agents in a file or a folder, side by side
  --scale X         multiply the sizes of all workloads (default: 1)
  --repeats N       runs of each workload on each target (default: 3)
  --json FILE       write the figures and each request's timing
  --chart FILE      write an SVG chart of the wait for each turn

Other flags, such as -c, -ngl and -hf, go to every server that is started. Flags for one target go in quotes
with it: 'llama-server --spec-type ngram-mod'. A started server keeps its disk cache under $TMPDIR.

A replay streams each reply, cuts it to 32 tokens, and puts a new number before the prompt so that no earlier run
serves it. Traces are in the format of callanjfox/kv-cache-tester, and get made-up text with the same prefixes.

Workloads (one that does not fit a server's context is skipped):
  prefill        one cold prompt
  history        a cold conversation of 22 messages, and then an edit in its middle
  decode         one stream
  streams        N streams at once, on unrelated prompts
  greedy         N greedy streams at once, which shows what a draft head gains
  idle           one stream, before and after other conversations are cached
  questions      several questions on one system prompt
  agents         N sub-agents that start at once on a cold system prompt
  team           N agents that take turns at their own pace; team=1 measures a warm turn
  conversations  ten conversations in rotation
  edits          edits of earlier questions, each followed by a return to the original (the trunk)
  compaction     a conversation that gives way to its summary
  restart        a question after the server was stopped and started; not for a URL
  rewrite        writing a file again with one change
  turns          a session of 100 turns, whose last prompt has 261,500 tokens at scale 1
  timestamp      the same, with the time on the first line
  traces         the sessions of --traces, dealt out to N agents

Figures (a dash means that the server does not report the counts):
  First token           from sending a request to its first text, reasoning or call
  Prefill               prompt tokens that were not cached, over that wait
  Decode                tokens after the first, over their time; for streams at once, of all together
  Hit rate              cached tokens over all prompt tokens
  Prefilled over least  the least is each prompt less its longest common prefix with an earlier one
  A over B              how many times faster the first target is: the median of the repeats, and their range
  Noise                 B's best run over its worst, less 1

The exit status is 1 if a workload failed, or none ran.
`

// ownFlags are bench's own. Each takes a value.
var ownFlags = []string{"--workloads", "--replay", "--traces", "--scale", "--repeats", "--json", "--chart"}

// Run is simmer bench.
func Run(ctx context.Context, args []string) error {
	line, err := splitLine(args)
	if err != nil {
		return err
	}
	line.overrideModelVariables()
	c, err := flags.Parse(slices.Concat(line.serverFlags...), os.Getenv)
	switch {
	case err != nil:
		return err
	case c.Help:
		_, err := fmt.Print(usage)
		return err
	case about.Printout(c) != nil:
		return about.Printout(c)()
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
		if _, _, err := flags.FindModel(ctx, c); err != nil {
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
	return measureAll(ctx, options)
}

// commandLine is a command line, taken apart.
type commandLine struct {
	targets []string
	own     map[string]string
	// serverFlags has each flag with its values.
	serverFlags [][]string
}

func splitLine(args []string) (commandLine, error) {
	line := commandLine{own: map[string]string{}}
	for len(args) > 0 {
		name, value, attached := strings.Cut(args[0], "=")
		taken := 1
		switch n, known := flags.CountValues(args[0], args[1:]); {
		case slices.Contains(ownFlags, name):
			if !attached && len(args) > 1 {
				value, taken = args[1], 2
			}
			if value == "" || strings.HasPrefix(value, "--") || !attached && flags.IsFlag(value) {
				return line, fmt.Errorf("%s needs a value: simmer bench --help explains it", name)
			}
			line.own[name] = value
		case known:
			taken = min(1+n, len(args))
			fallthrough
		case strings.HasPrefix(name, "-"):
			if i := slices.IndexFunc(ownFlags, func(own string) bool { return own == name+"s" || own == "-"+name }); i >= 0 {
				return line, fmt.Errorf("unknown flag %s: did you mean %s?", name, ownFlags[i])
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
func (l commandLine) options(stdin io.Reader, warnings io.Writer) (o runOptions, err error) {
	o.JSON, o.Chart = flags.ExpandHome(l.own["--json"]), flags.ExpandHome(l.own["--chart"])
	used := slices.Concat(l.targets, []string{flags.ExpandHome(l.own["--replay"]), flags.ExpandHome(l.own["--traces"])})
	for _, path := range []string{o.JSON, o.Chart} {
		if path != "" && slices.ContainsFunc(used, func(other string) bool { return filepath.Clean(other) == filepath.Clean(path) }) {
			return o, fmt.Errorf("%s would be overwritten: --json and --chart need files of their own", path)
		}
		used = append(used, path)
	}
	if o.Repeats, err = strconv.Atoi(cmp.Or(l.own["--repeats"], "3")); err != nil || o.Repeats < 1 {
		return o, fmt.Errorf("--repeats %q: must be a whole number, 1 or more", l.own["--repeats"])
	}
	scale, err := parseScale(cmp.Or(l.own["--scale"], "1"))
	if err != nil {
		return o, fmt.Errorf("--scale %q: %w", l.own["--scale"], err)
	}
	list := l.own["--workloads"]
	if o.Traces = flags.ExpandHome(l.own["--traces"]); o.Traces != "" {
		list = cmp.Or(list, tracesWorkload)
	}
	if list != "" || l.own["--replay"] == "" {
		if o.Workloads, err = parseWorkloads(cmp.Or(list, defaultWorkloads), scale); err != nil {
			return o, fmt.Errorf("--workloads: %w", err)
		}
	}
	if path := l.own["--replay"]; path != "" {
		recorded, err := readRecorded(path, stdin, warnings)
		if err != nil {
			return o, err
		}
		o.Workloads = append(o.Workloads, replayWorkload(recorded, scale))
	}
	return o, nil
}

// readRecorded leaves out, with a warning, what is not a request.
func readRecorded(path string, stdin io.Reader, warnings io.Writer) (recorded []recordedRequest, err error) {
	name, data, err := flags.ReadInput(path, stdin)
	if err != nil {
		return nil, err
	}
	requests, err := doctor.ReadRequests(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	for _, r := range requests {
		if place, route, body, problem := r.Parts(); problem == "" {
			recorded = append(recorded, recordedRequest{Place: place, Route: route, Body: body})
		} else {
			_, _ = fmt.Fprintf(warnings, "%s: leaving out %s: %s\n", name, place, problem)
		}
	}
	if len(recorded) == 0 {
		return nil, fmt.Errorf("%s: no request in it can be sent", name)
	}
	return recorded, nil
}
