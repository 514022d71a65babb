// Package astext turns what clients send, and templates have no place for, into text that the model reads.
// The protocols share it, so that the same thing renders alike in each.
package astext

import (
	"bytes"
	"encoding/json/jsontext"
	"regexp"
	"slices"
	"strings"

	"simmer/server/internal/jsonvalue"
	"simmer/server/internal/wire"
)

var (
	// bookkeeping are the members of an item or a block that mean nothing to a model.
	bookkeeping = []string{"id", "call_id", "tool_use_id", "caller", "fingerprint", "container_id", "cache_control", "prompt_cache_breakpoint"}
	// fileMembers are those that may hold a whole file.
	fileMembers = []string{"data", "blob", "result", "url", "image_url", "audio_url", "file_data"}
	base64File  = regexp.MustCompile(`^data:[^,]*;base64,|^[A-Za-z0-9+/]{256}`)

	lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	spaced  = append([]jsontext.Options{jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true)}, lenient...)
)

// JSON returns a decoded item, block or part as one line, without its ids, its ciphertext and the bytes of its files.
func JSON(decoded any) string {
	// Nothing below can fail, since the value came from JSON.
	raw, _ := wire.Marshal(decoded)
	var line bytes.Buffer
	d, e := jsontext.NewDecoder(bytes.NewReader(raw), lenient...), jsontext.NewEncoder(&line, spaced...)
	for name := ""; ; {
		token, err := d.ReadToken()
		if err != nil {
			return strings.TrimSpace(line.String())
		}
		token = token.Clone()
		depth := d.StackDepth()
		switch parent, count := d.StackIndex(depth); {
		case token.Kind() != '"':
		case parent == '{' && count%2 == 1:
			name = token.String()
			if d.PeekKind() == 'n' || strings.HasPrefix(name, "encrypted_") || depth == 1 && slices.Contains(bookkeeping, name) {
				_ = d.SkipValue()
				continue
			}
		case slices.Contains(fileMembers, name) && base64File.MatchString(token.String()):
			token = jsontext.String("[file left out]")
		case depth == 1 && (name == "input" || name == "arguments") && isObject(token.String()):
			_ = e.WriteValue(jsontext.Value(token.String()))
			continue
		}
		_ = e.WriteToken(token)
	}
}

func isObject(text string) bool {
	value := jsontext.Value(text)
	return value.Kind() == '{' && jsonvalue.CheckShape(value) == nil && value.IsValid(lenient...)
}
