package explain

import (
	"cmp"
	"regexp"
	"strings"

	"simmer/server/internal/chat"
)

const maxTitleRunes = 80

// contextTag opens what agents put before their user's words, such as <system-reminder> or <environment_context>.
var contextTag = regexp.MustCompile(`^\s*<([a-z]+(?:[-_][a-z]+)+)>`)

// title returns the first words of the first user message, or of a plain prompt.
func (o *outline) title() string {
	if o.isPlain() {
		return firstWords(o.system)
	}
	first := ""
	for _, t := range o.history {
		if t.role != chat.User {
			continue
		}
		if words := firstWords(withoutContext(t.text)); words != "" {
			return words
		}
		if first == "" {
			first = firstWords(t.text)
		}
	}
	return first
}

// Title returns the first words of a user's message, after any context that an agent has put before them.
func Title(message string) string {
	return cmp.Or(firstWords(withoutContext(message)), firstWords(message))
}

func withoutContext(text string) string {
	for {
		tag := contextTag.FindStringSubmatch(text)
		if tag == nil {
			return text
		}
		_, rest, isClosed := strings.Cut(text, "</"+tag[1]+">")
		if !isClosed {
			return text
		}
		text = rest
	}
}

// firstWords returns a new string, which keeps no longer one alive.
func firstWords(text string) string {
	const searchedBytes = 4096
	text = strings.TrimSpace(text)
	text = strings.ReplaceAll(strings.ToValidUTF8(text[:min(len(text), searchedBytes)], ""), chat.MediaMarker, " [image] ")
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) <= maxTitleRunes {
		return string(runes)
	}
	words := string(runes[:maxTitleRunes])
	// Some scripts have no spaces.
	if end := strings.LastIndexByte(words, ' '); end > len(words)/2 {
		words = words[:end]
	}
	return words + "…"
}
