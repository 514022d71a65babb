package astext

import "encoding/json/jsontext"

// CustomArguments writes a custom tool's free text as the arguments of a function of one string.
func CustomArguments(input string) string {
	quoted, _ := jsontext.AppendQuote(nil, input) // invalid UTF-8 is replaced
	return `{"input": ` + string(quoted) + `}`
}
