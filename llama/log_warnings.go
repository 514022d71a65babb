package llama

import (
	"log/slog"
	"regexp"
	"strings"
)

// warnings passes the engine's on to the log, since some say that output is degraded or that a slow path was taken.
type warnings struct {
	model string
	// seen keeps a dry run, or a warning for each tensor or batch, from repeating a line.
	seen map[string]bool
}

const mostWarnings = 1024

var (
	// expectedWarning matches what follows from how Simmer uses the engine, or what Simmer says in its own words.
	expectedWarning = regexp.MustCompile(strings.Join([]string{
		`failed to find a memory slot`,       // a full pool, for which the scheduler makes room
		`possible training context overflow`, // a pool holds several sequences, and none may outgrow the model
		`non-consecutive token position`,     // the cells of an image share a position
		`does not match expectation`,         // a dry run allocates nothing
		`using full-size SWA cache`,
		`model default pooling_type is`,
		`failed to mlock`,
	}, "|"))
	// decoration matches a line of a banner that has no words.
	decoration = regexp.MustCompile(`^\w+:\W*$`)
	numbers    = regexp.MustCompile(`\d+`)
)

func (w *warnings) log(text string) {
	text = strings.Join(strings.Fields(text), " ")
	if text == "" || expectedWarning.MatchString(text) || decoration.MatchString(text) {
		return
	}
	key := w.model + "\x00" + numbers.ReplaceAllString(text, "")
	if w.seen[key] {
		return
	}
	if w.seen == nil || len(w.seen) == mostWarnings {
		w.seen = map[string]bool{}
	}
	w.seen[key] = true
	slog.Warn("llama.cpp: " + text)
}
