package tests

import (
	"fmt"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// fields are the leaves of a reply by their paths, such as choices.0.text.
type fields map[string]gjson.Result

func (f fields) add(path string, value gjson.Result) {
	if value.Type != gjson.JSON || value.Raw == "[]" || value.Raw == "{}" {
		f[path] = value
		return
	}
	value.ForEach(func(key, member gjson.Result) bool {
		f.add(strings.TrimPrefix(path+"."+key.String(), "."), member)
		return true
	})
}

var streamedText = regexp.MustCompile(`(^|\.)(content|text|delta|reasoning_content|thinking)$`)

// addEvent folds a stream, since servers may cut it differently: for each choice and type of event, texts add up and else the last value counts.
func (f fields) addEvent(event gjson.Result) {
	leaves := fields{}
	leaves.add(strings.Trim(event.Get("type").Str+"."+fmt.Sprint(event.Get("index").Int()+event.Get("choices.0.index").Int()), "."), event)
	for path, value := range leaves {
		if streamedText.MatchString(path) {
			value = gjson.Result{Type: gjson.String, Str: f[path].Str + value.Str}
		}
		f[path] = value
	}
}

func (p *process) fields(path string, body any) (int, fields) {
	response := p.Send(path, body)
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	require.NoError(p.T, err)
	found := fields{}
	switch kind := response.Header.Get("Content-Type"); {
	case strings.HasPrefix(kind, "application/json"):
		found.add("", gjson.ParseBytes(data))
	case strings.HasPrefix(kind, "text/event-stream"):
		for line := range strings.Lines(string(data)) {
			if event, ok := strings.CutPrefix(strings.TrimSpace(line), "data: "); event == "[DONE]" {
				found[event] = gjson.Parse("true")
			} else if ok && event != "null" { // with that, llama-server sends the headers of a completion early
				found.addEvent(gjson.Parse(event))
			}
		}
	case strings.HasPrefix(kind, "text/plain"):
		for _, metric := range regexp.MustCompile(`(?m)^llamacpp:\w+`).FindAllString(string(data), -1) {
			found[metric] = gjson.Result{}
		}
	}
	return response.StatusCode, found
}

// comparison counts each field once for its route, however many replies or elements of an array have it.
type comparison struct {
	t *testing.T
	// found is false for a field that any reply lacked.
	found            map[string]bool
	requests, values int
}

var indices = regexp.MustCompile(`\b\d+\b`)

// pair is the two servers, started alike.
type pair struct {
	*comparison
	reference, simmer *process
}

// ownFolder is an argument that stands for a new folder, which the other server does not see.
const ownFolder = "FOLDER"

func (c *comparison) start(model string, args ...string) pair {
	own := func() []string {
		own := append(slices.Clone(args), "-t", "1")
		if at := slices.Index(own, ownFolder); at >= 0 {
			own[at] = c.t.TempDir()
		}
		return own
	}
	return pair{c, startReference(c.t, model, own()...), startSimmer(c.t, model, own()...)}
}

// compare sends a request to both. It is a GET if body is nil. The values at paths that match differs are left alone.
func (p pair) compare(path string, body any, differs ...*regexp.Regexp) {
	p.t.Helper()
	p.requests++
	wantStatus, want := p.reference.fields(path, body)
	gotStatus, got := p.simmer.fields(path, body)
	if !assert.Equal(p.t, wantStatus, gotStatus, "%s %.200s: %v", path, fmt.Sprint(body), got["error.message"]) {
		return
	}
	route, _, _ := strings.Cut(path, "?")
	for _, field := range slices.Sorted(maps.Keys(want)) {
		name := route + " " + indices.ReplaceAllString(field, "#")
		value, has := got[field]
		// Where the reference has nothing to list, Simmer may have something.
		has = has || want[field].Type == gjson.JSON && got.hasBelow(field)
		soFar, seen := p.found[name]
		p.found[name] = has && (soFar || !seen)
		matches := func(pattern *regexp.Regexp) bool { return pattern.MatchString(name) }
		if has && !matches(notDeterministic) && !slices.ContainsFunc(slices.Concat(differentValues, differs), matches) {
			p.values++
			assert.True(p.t, sameValue(field, want[field], value), "%s %.200s: %s is %.200q, not %.200q", path, fmt.Sprint(body), field, value, want[field])
		}
	}
}

func (f fields) hasBelow(path string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(f)), func(other string) bool { return strings.HasPrefix(other, path+".") })
}

// computed are the numbers that another split into batches may move.
var computed = regexp.MustCompile(`(prob|score|embedding[.\d]*)$`)

func sameValue(path string, want, got gjson.Result) bool {
	tolerance := 1e-6
	if computed.MatchString(path) {
		tolerance = 0.2
	}
	if want.Type == gjson.Number && got.Type == gjson.Number {
		return math.Abs(want.Num-got.Num) <= tolerance
	}
	return want.Type == got.Type && want.String() == got.String()
}

// requireShare logs the fields that are missing.
func (c *comparison) requireShare(least float64) {
	missing := maps.Clone(c.found)
	maps.DeleteFunc(missing, func(_ string, found bool) bool { return found })
	share := 1 - float64(len(missing))/float64(len(c.found))
	c.t.Logf("%d requests: %d of %d fields found (%.1f%%), %d values compared; missing:\n%s",
		c.requests, len(c.found)-len(missing), len(c.found), 100*share, c.values, strings.Join(slices.Sorted(maps.Keys(missing)), "\n"))
	require.GreaterOrEqual(c.t, share, least)
}
