// Package jsonvalue reads the fields of a request that come in several forms, and bounds the shape of JSON.
package jsonvalue

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/url"
	"strings"
)

// Expected is the error of a type that decodes itself, and says what it takes.
type Expected string

func (e Expected) Error() string { return "must be " + string(e) }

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

// LocalPointer decodes a schema's reference such as #/$defs/name. It reports false for one that points elsewhere.
func LocalPointer(reference string) (jsontext.Pointer, bool) {
	if unescaped, err := url.PathUnescape(reference); err == nil {
		reference = unescaped
	}
	pointer, local := strings.CutPrefix(reference, "#")
	return jsontext.Pointer(pointer), local && jsontext.Pointer(pointer).IsValid()
}

// Text is JSON inside a string, which some clients send as the value itself.
type Text string

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (t *Text) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if kind := d.PeekKind(); kind == '"' || kind == 'n' {
		return json.UnmarshalDecode(d, (*string)(t))
	}
	value, err := d.ReadValue()
	*t = Text(value)
	return err
}
