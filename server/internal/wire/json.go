package wire

import (
	"bytes"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"math"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"simmer/server/internal/fault"
	"simmer/server/internal/jsonvalue"
)

// Object is a JSON object of a reply. Requests never pass through one, since it loses the order of keys.
type Object = map[string]any

var decodeOptions = json.JoinOptions(
	// null leaves a field at its default.
	jsonv1.MergeWithLegacySemantics(true),
	// Agents cut tool output in the middle of a surrogate pair.
	jsontext.AllowInvalidUTF8(true),
	jsontext.AllowDuplicateNames(true),
	json.WithUnmarshalers(json.JoinUnmarshalers(
		json.UnmarshalFromFunc(wholeNumber[int]), json.UnmarshalFromFunc(wholeNumber[int32]), json.UnmarshalFromFunc(wholeNumber[int64]),
	)),
)

var encodeOptions = json.JoinOptions(json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// wholeNumber takes 100.0 for 100, as clients in languages with one number type send it.
func wholeNumber[T int | int32 | int64](d *jsontext.Decoder, n *T) error {
	if d.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	text, err := d.ReadValue()
	if err != nil {
		return err
	}
	whole, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		f, _ := strconv.ParseFloat(string(text), 64)
		if f != math.Trunc(f) || math.Abs(f) >= 1<<63 {
			return jsonvalue.Expected("a whole number in range")
		}
		whole = int64(f)
	}
	if int64(T(whole)) != whole {
		return jsonvalue.Expected("a whole number in range")
	}
	*n = T(whole)
	return nil
}

// Decode reads the request's JSON body over the defaults in v.
func Decode(r *http.Request, v any) error {
	body, err := ReadBody(r)
	if err != nil {
		return err
	}
	return Unmarshal(body, v)
}

// Unmarshal decodes a request body: an array if v points to a slice, and else an object. Its errors name the field at fault.
func Unmarshal(body []byte, v any) error {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	opening, kind := byte('{'), "object"
	if reflect.TypeOf(v).Elem().Kind() == reflect.Slice {
		opening, kind = '[', "array"
	}
	switch {
	case len(body) == 0:
		return fault.Invalid("the request body is empty")
	case bytes.HasPrefix(body, []byte("\xff\xfe")), bytes.HasPrefix(body, []byte("\xfe\xff")):
		return fault.Invalid("the request body is UTF-16: send it as UTF-8")
	case body[0] != opening:
		return fault.Invalid("the request body must be a JSON %s", kind)
	}
	if err := jsonvalue.CheckShape(body); err != nil {
		return fault.Invalid("the request body %v", err)
	}
	err := json.Unmarshal(body, v, decodeOptions)
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fault.Invalid("the request body is not valid JSON: %v at byte %d", syntax.Err, syntax.ByteOffset)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return fault.Invalid("%v", err)
	}
	expected, ok := errors.AsType[jsonvalue.Expected](err)
	if !ok {
		expected = describe(semantic.GoType)
	}
	return fault.Invalid("%s %v", fieldName(semantic.JSONPointer), expected)
}

func describe(t reflect.Type) jsonvalue.Expected {
	if t == nil {
		return "of another type"
	}
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice, reflect.Array:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Float32, reflect.Float64:
		return "a number in range"
	default:
		return "a whole number"
	}
}

// fieldName turns /messages/0/role into messages[0].role.
func fieldName(pointer jsontext.Pointer) string {
	var name strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			name.WriteString("[" + token + "]")
		} else {
			name.WriteString("." + token)
		}
	}
	return strings.TrimPrefix(name.String(), ".")
}

// Marshal encodes a reply.
func Marshal(v any) ([]byte, error) { return json.Marshal(v, encodeOptions) }
