package astext

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"simmer/server/internal/chat"
	"simmer/server/internal/wire"
)

var mediaPart = regexp.MustCompile(`^(?:input_|output_)?(image|audio|video|file|document)(?:_|$)`)

// Part stands for a part of a type that has no rendering of its own, in a tool's result or a past answer.
// An agent cannot take those back, so refusing the part would refuse every later request too.
func Part(partType string, decoded any) string {
	if media := mediaPart.FindStringSubmatch(partType); media != nil {
		return chat.LeftOut(media[1])
	}
	return JSON(decoded)
}

var textFile = regexp.MustCompile(`^data:(?:text/[^;,]+|application/(?:[^;,]+\+)?(?:json|xml|yaml|x-yaml|toml|javascript|sql|x-sh))(?:;[^;,]+)*?;base64,`)

// File returns a file's name and content, if its data URL says that it is text.
func File(name, dataURL string) (text string, isText bool) {
	header := textFile.FindString(dataURL)
	if header == "" {
		return "", false
	}
	data, err := base64.StdEncoding.DecodeString(dataURL[len(header):])
	return Join(name, strings.ToValidUTF8(string(data), "\uFFFD")), err == nil
}

var reasoningPart = regexp.MustCompile(`^(?:redacted_)?(?:thinking|reasoning|summary_text)`)

// IsReasoning reports whether a type of part holds an assistant's reasoning, in any provider's spelling.
func IsReasoning(partType string) bool { return reasoningPart.MatchString(partType) }

// Reasoning returns the text of a string, of a reasoning part or of a list of those. One that is encrypted has none.
func Reasoning(decoded any) string {
	raw, _ := wire.Marshal(decoded) // it came from JSON
	// A list of parts, each with a list of texts.
	const deepest = 4
	return reasoningIn(gjson.ParseBytes(raw), deepest)
}

func reasoningIn(value gjson.Result, depth int) (text string) {
	switch {
	case value.Type == gjson.String:
		return value.Str
	case depth == 0:
	case value.IsArray():
		var texts []string
		for _, part := range value.Array() {
			texts = append(texts, reasoningIn(part, depth-1))
		}
		return Join(texts...)
	case value.IsObject():
		for _, member := range []string{"thinking", "reasoning", "text", "content", "summary"} {
			text = cmp.Or(text, reasoningIn(value.Get(member), depth-1))
		}
	}
	return text
}

// Join makes one message of those texts that are not empty.
func Join(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), chat.PartSeparator)
}
