package chat

// Some templates, such as gpt-oss's, print each tool result as a JSON string, which the library writes a character at a time.

import (
	"encoding/json/jsontext"
	"regexp"

	"github.com/ardanlabs/jinja"
)

// quotedContent matches a literal, which is to stay, or tojson on a message's content, with its opening bracket if it has arguments.
var quotedContent = regexp.MustCompile(quoted.String() + `|\.content\s*\|\s*tojson\b(\s*\()?`)

func addFastQuoting(source string) string {
	return anyTag.ReplaceAllStringFunc(source, func(tag string) string {
		if tag[1] != '{' {
			return tag
		}
		return quotedContent.ReplaceAllStringFunc(tag, func(match string) string {
			if match[0] != '.' || match[len(match)-1] == '(' {
				return match
			}
			return ".content | simmer_tojson"
		})
	})
}

var libraryToJSON, _ = jinja.Compile("{{ value | tojson }}")

// toJSON is the library's tojson without options.
func toJSON(args []jinja.Value) (jinja.Value, error) {
	if !args[0].IsString() {
		text, err := libraryToJSON.RenderValues(variables{"value": args[0]})
		return jinja.NewString(text), err
	}
	text := args[0].AsString()
	// The only error is for a broken character, which both replace.
	encoded, _ := jsontext.AppendQuote(make([]byte, 0, len(text)+len(text)/4), text)
	return jinja.NewString(string(encoded)), nil
}
