package responses

import (
	"encoding/json/jsontext"
	"regexp"

	"simmer/server/internal/wire"
)

// A custom tool takes free text. Templates know only functions, so the model sees one with a single string.
var customParameters = jsontext.Value(`{"type":"object","properties":{"input":{"type":"string"}},"required":["input"],"additionalProperties":false}`)

type customFormat struct {
	Type       string `json:"type"`
	Syntax     string `json:"syntax,omitzero"`
	Definition string `json:"definition,omitzero"`
}

// describe shows the model a grammar that is not enforced.
func (f customFormat) describe() string {
	if f.Definition == "" {
		return ""
	}
	return "The text of the input parameter must match this " + f.Syntax + " grammar:\n" + f.Definition
}

// customInput returns arguments of any other shape as they are, so that the tool can tell the model what is wrong.
func customInput(arguments string) string {
	var call struct {
		Input *string `json:"input"`
	}
	if wire.Unmarshal([]byte(arguments), &call) != nil || call.Input == nil {
		return arguments
	}
	return *call.Input
}

var (
	inputOpening = regexp.MustCompile(`^\s*\{\s*"input"\s*:\s*"`)
	// wholeCharacters stops at the string's end, and before an escape or a surrogate pair that is not yet complete.
	wholeCharacters = regexp.MustCompile(`^(?:[^"\\]|\\[^u]|\\u(?:[^dD]...|[dD][0-7]..|[dD]...\\u....))*`)
)

// inputReader takes the input out of a custom call's arguments while they are generated.
type inputReader struct {
	unread []byte
	opened bool
}

// push returns the text that a fragment completes. Where it cannot read on, it leaves the rest to customInput.
func (r *inputReader) push(fragment string) string {
	r.unread = append(r.unread, fragment...)
	if !r.opened {
		opening := inputOpening.Find(r.unread)
		if opening == nil {
			return ""
		}
		r.unread, r.opened = r.unread[len(opening):], true
	}
	escaped := wholeCharacters.Find(r.unread)
	text, err := jsontext.AppendUnquote(nil, `"`+string(escaped)+`"`)
	if err != nil {
		return ""
	}
	r.unread = r.unread[len(escaped):]
	return string(text)
}
