package bench

import (
	_ "embed"
	"fmt"
	"strings"
)

// file has no repeated line, so a reply that loops copies little of it.
//
//go:embed rewrite.txt
var file string

// endOfCode stops a reply at its closing fence, before the model explains itself.
const endOfCode = "```\n\n"

var rewriteMetrics = []metric{
	{"whole_reply", "Whole reply", seconds, lower, func(r run) float64 { return r.Requests[0].Seconds }},
	{"reply_tokens", "Tokens in the reply", count, neither, func(r run) float64 { return float64(r.Requests[0].Generated) }},
	{"copied", "Lines of the file copied", share, neither, copied},
}

func rewrite(s *script) string {
	s.steps = append(s.steps, step{requests: []request{{role: "rewrite", reply: len(file) / 2, natural: true, messages: []message{
		{"system", fmt.Sprintf("Session %08d. You are a coding assistant.", s.random.IntN(1e8))},
		{"user", "```python\n" + file + "```\n\nRewrite the code above with limit=10 in place of limit=5. Keep all other lines exactly the same."},
	}}}})
	return describe("writing a file of %d lines again with one change", strings.Count(file, "\n"))
}

// copied is the share of the file's lines that the reply has, in order.
func copied(r run) float64 {
	rest, found, lines := r.Requests[0].text, 0.0, 0.0
	for line := range strings.Lines(file) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		lines++
		for _, form := range []string{line, strings.Replace(line, "limit=5", "limit=10", 1)} {
			if _, after, has := strings.Cut(rest, form); has {
				rest, found = after, found+1
				break
			}
		}
	}
	return found / lines
}
