// Package bench measures OpenAI-compatible servers on the traffic of agents, from the client's side.
//
// What keeps a comparison fair:
//   - Runs alternate, and the targets take turns to go first.
//   - No run helps another: each has new text, and a started target has a new process and the machine to itself.
//   - Started targets get the same bytes. The answers in a history are scripted, so no server gains from having generated
//     them. Only team sends a server's own replies back, as an agent does.
//   - Replies are sampled at a high temperature and have a fixed length, so drafts do not flatter decoding. Only greedy
//     and rewrite are greedy.
//   - Simmer gets up to a second between requests for its background work, as it does while an agent runs a tool. In team
//     and traces every server gets the same pauses, and no more.
//   - A restart is a plain one, with no slot saved or restored. The clock starts when /health answers.
package bench

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/cpuid/v2"

	"simmer/cmd/simmer/internal/api"
	"simmer/internal/trace"
)

// runOptions says what to measure, and where the results go.
type runOptions struct {
	Targets   []targetSpec
	Workloads []workload
	Repeats   int
	// Traces is the file or folder that the traces workload plays.
	Traces string
	// JSON and Chart are paths, or empty for no such file.
	JSON, Chart   string
	Out, Progress io.Writer
}

type benchmark struct {
	runOptions
	targets []*target
	results results
	// tokensPerWord is the first target's, so that all get the same text.
	tokensPerWord float64
	sessions      []trace.Session
}

// measureAll plays each workload on each target in turn. It saves the results after each repeat, and goes on after a workload that fails.
func measureAll(ctx context.Context, options runOptions) error {
	if options.Chart != "" && !slices.ContainsFunc(options.Workloads, func(w workload) bool { return w.charted }) {
		return errors.New("--chart draws the wait for each turn: add turns:0.01 or timestamp:0.01 to --workloads, or give --replay")
	}
	if err := errors.Join(checkWritable(options.JSON), checkWritable(options.Chart)); err != nil {
		return err
	}
	sessions, err := options.loadTraces()
	if err != nil {
		return err
	}
	b := &benchmark{runOptions: options, sessions: sessions, results: results{
		Version: 1, Started: time.Now().UTC().Truncate(time.Second),
		Machine: machine{cpuid.CPU.BrandName, runtime.NumCPU(), runtime.GOOS + "/" + runtime.GOARCH},
	}}
	for _, given := range options.Targets {
		t := &target{targetSpec: given, client: client{server: api.Client{URL: given.URL, Key: given.Key}, model: given.Model}}
		if t.Command != nil {
			if t.dir, err = os.MkdirTemp("", "simmer-bench-"); err != nil {
				return err
			}
			defer os.RemoveAll(t.dir)
		}
		b.targets = append(b.targets, t)
	}
	err = b.run(ctx)
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}

func (o runOptions) loadTraces() ([]trace.Session, error) {
	switch played := slices.ContainsFunc(o.Workloads, func(w workload) bool { return w.name == tracesWorkload }); {
	case played && o.Traces == "":
		return nil, errors.New("the traces workload needs --traces, with a file or a folder")
	case !played && o.Traces != "":
		return nil, errors.New("nothing would play --traces: add traces to --workloads")
	case !played:
		return nil, nil
	}
	return trace.Load(o.Traces)
}

func (b *benchmark) run(ctx context.Context) error {
	for _, t := range b.targets {
		if err := b.examine(ctx, t); err != nil {
			return err
		}
	}
	if _, err := io.WriteString(b.Out, b.results.heading()); err != nil {
		return err
	}
	var failed []string
	for i, w := range b.Workloads {
		o, err := b.measure(ctx, w, fmt.Sprintf("[%d/%d] %s", i+1, len(b.Workloads), w.label()))
		if err != nil && ctx.Err() == nil {
			o.Error, failed = err.Error(), append(failed, w.label())
		}
		_, err = io.WriteString(b.Out, o.table(len(b.targets)))
		if err := errors.Join(b.save(), err, ctx.Err()); err != nil {
			return err
		}
	}
	switch {
	case len(failed) > 0:
		return fmt.Errorf("failed: %s", strings.Join(failed, ", "))
	case !slices.ContainsFunc(b.results.Workloads, func(o *outcome) bool { return o.Repeats > 0 }):
		return errors.New("every workload was skipped")
	}
	return nil
}

func (b *benchmark) examine(ctx context.Context, t *target) error {
	_, end := showProgress(b.Progress, "checking "+t.Name, 1)
	defer end()
	return t.serve(ctx, func() error {
		info, err := t.examine(ctx)
		b.results.Targets = append(b.results.Targets, info)
		if err == nil && t == b.targets[0] {
			b.tokensPerWord, err = t.calibrate(ctx)
		}
		return err
	})
}

// write returns the script that a seed gives.
func (b *benchmark) write(w workload, seed uint64) (s *script, about string) {
	s = &script{random: rand.New(rand.NewPCG(seed, 0)), scale: w.scale, tokensPerWord: b.tokensPerWord, clients: w.clients, sessions: b.sessions}
	return s, w.write(s)
}

func (b *benchmark) measure(ctx context.Context, w workload, label string) (*outcome, error) {
	sample, about := b.write(w, 0)
	o := &outcome{Name: w.label(), Scale: w.scale, About: about, Skipped: b.obstacle(w, sample), charted: w.charted}
	b.results.Workloads = append(b.results.Workloads, o)
	for o.Skipped == "" && o.Repeats < b.Repeats {
		runs, err := b.repeat(ctx, w, o.Repeats, label)
		if err != nil {
			return o, err
		}
		o.Runs, o.Repeats = append(o.Runs, runs...), o.Repeats+1
		o.summarize(slices.Concat(w.metrics, generalMetrics), len(b.targets))
		if err := b.save(); err != nil {
			return o, err
		}
	}
	return o, nil
}

// obstacle says why a script cannot run on all targets, if it cannot.
func (b *benchmark) obstacle(w workload, s *script) string {
	for i, t := range b.targets {
		if s.restarts() && t.Command == nil {
			return t.Name + " cannot be restarted: give a GGUF file or a server's program in place of its URL"
		}
		if needs, has := s.longest(), b.results.Targets[i].Context; has > 0 && needs > has {
			return describe("it needs a context of about %d tokens, and %s has %d: give a larger -c, or a smaller scale as in --workloads %s:%s",
				needs, t.Name, has, w.label(), fmt.Sprintf("%.2g", 0.8*w.scale*float64(has)/float64(needs)))
		}
	}
	return ""
}

// repeat runs a workload once on each target, with text that none has seen. The targets take turns to go first.
func (b *benchmark) repeat(ctx context.Context, w workload, number int, label string) (runs []run, err error) {
	seed := rand.Uint64()
	for turn := range b.targets {
		i := (turn + number) % len(b.targets)
		t, own := b.targets[i], seed
		if t.Command == nil {
			// Two URLs may lead to one cache.
			own += uint64(i) + 1
		}
		s, _ := b.write(w, own)
		advance, end := showProgress(b.Progress, fmt.Sprintf("%s on %s, repeat %d of %d", label, letter(i), number+1, b.Repeats), len(s.steps))
		var r run
		err = t.serve(ctx, func() (err error) {
			r, err = t.play(ctx, s, advance)
			return err
		})
		if end(); err != nil {
			return nil, err
		}
		r.Target = i
		runs = append(runs, r)
	}
	return runs, nil
}

func (b *benchmark) save() error {
	data, err := json.Marshal(b.results, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err == nil && b.JSON != "" {
		err = os.WriteFile(b.JSON, append(data, '\n'), 0o666)
	}
	if err != nil || b.Chart == "" {
		return err
	}
	if data, err = b.results.chart(); data == nil || err != nil {
		return err
	}
	return os.WriteFile(b.Chart, data, 0o666)
}

// checkWritable fails before the work is done, and leaves the file as it was.
func checkWritable(path string) error {
	if path == "" {
		return nil
	}
	_, missing := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if missing != nil {
		defer os.Remove(path)
	}
	return file.Close()
}
