package wire

import (
	"bytes"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"reflect"
	"strconv"
	"strings"
)

// MaxBodyBytes is far above a million tokens of text.
const MaxBodyBytes = 128 << 20

// ErrBodyTooLarge refuses a body of over MaxBodyBytes.
var ErrBodyTooLarge = &Error{Status: http.StatusRequestEntityTooLarge, Message: fmt.Sprintf("the request body is over %d MiB", MaxBodyBytes>>20)}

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
			return Expected("a whole number in range")
		}
		whole = int64(f)
	}
	if int64(T(whole)) != whole {
		return Expected("a whole number in range")
	}
	*n = T(whole)
	return nil
}

// Expected is the error of a type that decodes itself, and says what it takes.
type Expected string

func (e Expected) Error() string { return "must be " + string(e) }

// ReadBody returns the request's body, if it is not too large.
func ReadBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, MaxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, ErrBodyTooLarge
	}
	if refusal, ok := errors.AsType[*Error](err); ok {
		return nil, refusal
	}
	if err != nil {
		return nil, Invalid("cannot read the request body: %v", err)
	}
	return body, nil
}

// PeekBody is ReadBody, after which the body can be read again.
func PeekBody(r *http.Request) ([]byte, error) {
	body, err := ReadBody(r)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body, err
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
		return Invalid("the request body is empty")
	case bytes.HasPrefix(body, []byte("\xff\xfe")), bytes.HasPrefix(body, []byte("\xfe\xff")):
		return Invalid("the request body is UTF-16: send it as UTF-8")
	case body[0] != opening:
		return Invalid("the request body must be a JSON %s", kind)
	}
	if err := CheckShape(body); err != nil {
		return Invalid("the request body %v", err)
	}
	err := json.Unmarshal(body, v, decodeOptions)
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return Invalid("the request body is not valid JSON: %v at byte %d", syntax.Err, syntax.ByteOffset)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return Invalid("%v", err)
	}
	expected, ok := errors.AsType[Expected](err)
	if !ok {
		expected = describe(semantic.GoType)
	}
	return Invalid("%s %v", fieldName(semantic.JSONPointer), expected)
}

func describe(t reflect.Type) Expected {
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

// Mismatch skips the next value, and returns the error that says what it should have been.
func Mismatch(d *jsontext.Decoder, expected Expected) error {
	if err := d.SkipValue(); err != nil {
		return err
	}
	return expected
}

// StringOrList decodes an array, or a string that stands for the one element that wrap makes of it.
func StringOrList[List ~[]T, T any](d *jsontext.Decoder, list *List, expected Expected, wrap func(string) T) error {
	switch d.PeekKind() {
	case '"':
		var text string
		err := json.UnmarshalDecode(d, &text)
		*list = List{wrap(text)}
		return err
	case '[', 'n':
		var elements []T
		err := json.UnmarshalDecode(d, &elements)
		*list = elements
		return err
	default:
		return Mismatch(d, expected)
	}
}

// Strings is a list of strings that may be given as one.
type Strings []string

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (s *Strings) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return StringOrList(d, s, "a string or an array of strings", func(text string) string { return text })
}

// Given reports whether a raw field is present and not null.
func Given(value jsontext.Value) bool { return len(value) > 0 && value.Kind() != 'n' }

// JSONText is JSON inside a string, which some clients send as the value itself.
type JSONText string

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (t *JSONText) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if kind := d.PeekKind(); kind == '"' || kind == 'n' {
		return json.UnmarshalDecode(d, (*string)(t))
	}
	value, err := d.ReadValue()
	*t = JSONText(value)
	return err
}

// Marshal encodes a reply.
func Marshal(v any) ([]byte, error) { return json.Marshal(v, encodeOptions) }
