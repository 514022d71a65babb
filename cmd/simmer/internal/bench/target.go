package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"simmer/cmd/simmer/internal/api"
)

// targetSpec is a server to measure: one that runs at URL, or one that Command starts.
type targetSpec struct {
	// Name and Shown, which is the URL or the command, are printed, so they hold no secret.
	Name, Shown string
	URL         string
	Command     []string
	Key, Model  string
}

type target struct {
	targetSpec
	client
	dir     string
	process *process
}

// serve does some work with the server up. A started server has the machine to itself, and ends with the work.
func (t *target) serve(ctx context.Context, work func() error) (err error) {
	defer t.kill()
	if t.Command != nil {
		err = t.start(ctx)
	}
	if err == nil {
		err = work()
	}
	switch {
	case err == nil || ctx.Err() != nil:
		return ctx.Err()
	case t.process != nil:
		return fmt.Errorf("%s: %w%s", t.Name, err, t.process.lastWords())
	}
	return fmt.Errorf("%s: %w", t.Name, err)
}

// examine finds out what the server is, and that it can be measured.
func (t *target) examine(ctx context.Context) (info targetInfo, err error) {
	list, err := t.call(ctx, "/v1/models", "")
	if refused, ok := errors.AsType[api.Refusal](err); err != nil && (!ok || refused.StatusCode != http.StatusNotFound) {
		return info, err
	}
	models := gjson.Get(list, "data").Array()
	if t.model == "" && len(models) > 1 {
		return info, fmt.Errorf("it has several models, so choose one as in '%s -m NAME': %.300s", t.Shown, gjson.Get(list, "data.#.id").Raw)
	}
	t.model = cmp.Or(t.model, gjson.Get(list, "data.0.id").Str)
	info = targetInfo{Name: t.Name, Source: t.Shown, Model: filepath.Base(cmp.Or(t.model, "unknown"))}
	if i := slices.IndexFunc(models, func(m gjson.Result) bool { return m.Get("id").Str == t.model }); i >= 0 {
		info.Context = int(cmp.Or(models[i].Get("meta.n_ctx").Int(), models[i].Get("max_model_len").Int()))
	}
	props, _ := t.call(ctx, "/props", "")
	info.Build = gjson.Get(props, "build_info").Str
	if t.Command != nil {
		info.Devices = t.devices(ctx)
	}

	err = t.warmUp(ctx)
	if refused, ok := errors.AsType[api.Refusal](err); ok && (refused.StatusCode == http.StatusBadRequest || refused.StatusCode == http.StatusUnprocessableEntity) {
		t.strict = true
		err = t.warmUp(ctx)
	}
	return info, err
}

const toolTime = time.Second

// warmUp keeps the cost of a server's first request out of the figures.
func (t *target) warmUp(ctx context.Context) error {
	// Engines have other kernels, and load other libraries, for batches of 32 and 64 tokens.
	// The text is new each time, or a cache that outlasts the process would spare it that batch.
	text := fmt.Sprint(time.Now().UnixNano(), strings.Repeat(" hello", 64))
	if _, err := t.sendAtOnce(ctx, []request{{messages: []message{{"user", text}}, reply: 2}}); err != nil {
		return err
	}
	if t.Command != nil {
		// Simmer hashes a model that it has not seen.
		t.settle(ctx, 10*time.Minute)
		// That leaves the machine idle, so every server has a pause.
		time.Sleep(toolTime)
	}
	return nil
}

// calibrate returns how many tokens the server makes of a word, or 1 if it does not say.
func (t *target) calibrate(ctx context.Context) (float64, error) {
	var tokens []int
	for _, text := range []string{"Go", "Go " + strings.Join(words, " ")} {
		sent, err := t.sendAtOnce(ctx, []request{{messages: []message{{"user", text}}, reply: 1}})
		if err != nil || sent[0].Prompt == nil {
			return 1, err
		}
		tokens = append(tokens, *sent[0].Prompt)
	}
	return max(1, float64(tokens[1]-tokens[0])/float64(len(words))), nil
}

// play runs a script, and calls advance after each step.
func (t *target) play(ctx context.Context, s *script, advance func()) (r run, err error) {
	if err := t.warmUp(ctx); err != nil {
		return r, err
	}
	var sent []request
	for i, step := range s.steps {
		var measured []exchange
		switch {
		case step.restart:
			err = t.restart(ctx)
		case step.agents != nil:
			step.requests, measured, err = t.runAgents(ctx, step.agents)
		default:
			measured, err = t.sendAtOnce(ctx, step.requests)
			t.settle(ctx, toolTime)
		}
		if err != nil {
			return r, err
		}
		for j := range measured {
			measured[j].Step = i
		}
		sent, r.Requests = append(sent, step.requests...), append(r.Requests, measured...)
		advance()
	}
	r.LeastEstimated = t.countLeast(ctx, sent, r.Requests)
	return r, nil
}

func (t *target) sendAtOnce(ctx context.Context, requests []request) ([]exchange, error) {
	measured := make([]exchange, len(requests))
	group, ctx := errgroup.WithContext(ctx)
	for i, r := range requests {
		route, body := t.encode(r)
		group.Go(func() (err error) {
			measured[i], err = t.stream(ctx, route, body)
			measured[i].Role = r.role
			if err != nil && r.recorded != nil {
				return fmt.Errorf("the request at %s: %w", r.recorded.Place, err)
			}
			return err
		})
	}
	return measured, group.Wait()
}
