package output

import (
	"bytes"

	"github.com/tidwall/gjson"

	"simmer/server/internal/syntax"
)

// maxScalarBytes is the length beyond which a text is no number or word.
const maxScalarBytes = 96

// textValue converts an argument that is written as plain text. It streams as soon as it can only be a string.
type textValue struct {
	types     syntax.Types
	emit      func(string)
	held      []byte
	streaming bool
}

func (v *textValue) write(text string) {
	if v.streaming {
		emitEscaped(v.emit, text)
		return
	}
	v.held = append(v.held, text...)
	if v.types == syntax.String || len(v.held) > maxScalarBytes && !v.mayBeContainer() {
		v.stream()
	}
}

func (v *textValue) mayBeContainer() bool {
	start := bytes.TrimLeft(v.held[:maxScalarBytes], whiteSpace)
	return len(start) > 0 && (start[0] == '[' && v.types.Has(syntax.Array) || start[0] == '{' && v.types.Has(syntax.Members))
}

func (v *textValue) stream() {
	v.streaming = true
	v.emit(`"`)
	v.write(string(v.held))
}

// end falls back on a string even where the schema allows none, and leaves it to the client to object.
func (v *textValue) end() status {
	if !v.streaming {
		converted, ok := pythonToJSON(string(v.held))
		if ok && (!v.types.Has(syntax.String) || (v.types &^ syntax.String).Has(typeOf(gjson.Parse(converted)))) {
			v.emit(converted)
			return done
		}
		v.stream()
	}
	v.emit(`"`)
	return done
}
