package chat

import (
	"encoding/json/jsontext"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func offering(schema string) Conversation {
	c, tool := talk("Hi"), readTool
	tool.Parameters = jsontext.Value(schema)
	c.Tools = []Function{tool}
	return c
}

// indirectSchemas are in the shapes that schema generators write. Each name or choice that the model must see is a mark.
var indirectSchemas = []string{
	`{"type":"object","properties":{"aZ1":{"$ref":"#/$defs/F"},"bZ2":{"anyOf":[{"type":"string","enum":["cZ3","dZ4"]},{"type":"null"}]}},
		"required":["aZ1"],"$defs":{"F":{"type":"object","properties":{"eZ5":{"type":"string"}},"required":["eZ5"]}}}`,
	`{"$defs":{"M":{"enum":["aZ1"],"title":"M","type":"string"},"N":{"enum":[900002,900003],"type":"integer"}},"type":"object",
		"properties":{"m":{"anyOf":[{"$ref":"#/$defs/M"},{"type":"null"}],"default":null,"description":"bZ2"},"n":{"$ref":"#/$defs/N","default":900002}}}`,
	`{"type":"object","properties":{"edits":{"type":"array","items":{"$ref":"#/definitions/E"}}},"definitions":{"E":{"type":"object",
		"properties":{"the_text_to_look_for_aZ1":{"type":"string"},"the_text_to_put_there_bZ2":{"allOf":[{"$ref":"#/definitions/K"}]}}},
		"K":{"type":"string","enum":["cZ3"]}}}`,
	`{"$ref":"#/$defs/Node","$defs":{"Node":{"type":"object","properties":{"aZ1":{"type":"string"},"bZ2":{"type":"array","items":{"$ref":"#/$defs/Node"}}}}}}`,
	`{"type":"object","properties":{"aZ1":{"type":["string","null"],"enum":["bZ2",null]},"o":{"type":["object","null"],"properties":{"cZ3":{"type":"number"}}}}}`,
	`{"type":"object","properties":{"u":{"anyOf":[{"const":"aZ1"},{"$ref":"#/$defs/B"},{"type":"null"}]},"v":{"oneOf":[{"$ref":"#/$defs/B"},{"type":"null"}]},
		"w":{"type":"object","additionalProperties":{"$ref":"#/$defs/C"}}},
		"$defs":{"B":{"type":"object","properties":{"bZ2":{"type":"string"}}},"C":{"type":"object","properties":{"cZ3":{"type":"string"}}}}}`,
	`{"type":"object","anyOf":[{"properties":{"aZ1":{"type":"string"}}},{"properties":{"bZ2":{"type":"string"}}}]}`,
	`{"allOf":[{"type":"object","properties":{"aZ1":{"type":"string"}}},{"properties":{"bZ2":{"$ref":"#"},"cZ3":{"$ref":"other.json"}}}]}`,
}

var schemaMark = regexp.MustCompile(`[a-z]Z\d|90000\d`)

func TestEveryTemplateShowsWhatASchemaGivesIndirectly(t *testing.T) {
	for name, template := range templates(t) {
		t.Run(name, func(t *testing.T) {
			for _, schema := range indirectSchemas {
				text, err := template.Text("", offering(schema))
				require.NoError(t, err, schema)
				for _, mark := range schemaMark.FindAllString(schema, -1) {
					require.Contains(t, text, mark, schema)
				}
			}
		})
	}
}

func TestASchemaStaysAsItIsUnlessItWouldBeHidden(t *testing.T) {
	const direct = `{"type":"object","properties":{"b":{"type":["integer","null"]},"a":{"type":"array","items":{"type":"object",
		"properties":{"$ref":{"type":"string","enum":["x"]},"anyOf":{"type":"string"}}}}}}`
	for name, template := range templates(t) {
		untouched := *template
		untouched.abilities.hiddenParts = 0
		require.Equal(t, rendered(t, &untouched, offering(direct)), rendered(t, template, offering(direct)), name)
		for _, schema := range indirectSchemas {
			c := offering(schema)
			if before, _ := untouched.Text("", c); strings.Contains(before, strings.TrimSuffix(string(c.Tools[0].parameters()), "}")) {
				require.Equal(t, before, rendered(t, template, c), name)
			}
		}
	}
}

// ownNotation shows a parameter's type, choices, fields and items. After the probes it prints all that it is given.
const ownNotation = `{% macro show(s) %}{{ s.enum if s.type is string }}{{ show(s['items']) if s['items'] }}` +
	`{% for name, field in (s.properties or {}).items() %}{{ name }}{{ show(field) }}{% endfor %}{% endmacro %}` +
	`{% for t in tools %}{% if t.function.name == 'read_file' %}{{ t.function.parameters | tojson }}` +
	`{% else %}{{ t.function.description }}{{ show(t.function.parameters) }}{% endif %}{% endfor %}` +
	`{% for m in messages %}{{ m.content if m.content != 'Hi' }}{% endfor %}{# Its model writes <tool_call>. #}`

func TestASchemaIsWrittenOutInItsOwnOrder(t *testing.T) {
	template := newTemplate(t, ownNotation, loadVocab(t, "dense"))
	const definitions = `"$defs":{"a/b c":{"type":"string","description":"Theirs"},"List":[{"type":"number"}],` +
		`"O":{"type":"object","properties":{"z":{"type":"string"},"a":{}},"required":["z"]},"Loop":{"type":"array","items":{"$ref":"#/$defs/Loop"}}}`
	for given, want := range map[string]string{
		`{"title":"T","$ref":"#/$defs/a~1b%20c","description":"Own"}`: `{"title":"T","type":"string","description":"Own"}`,
		`{"description":"Own","$ref":"#/$defs/a~1b c"}`:               `{"description":"Own","type":"string"}`,
		`{"anyOf":[{"type":"null"},{"$ref":"#/$defs/List/0"}]}`:       `{"type":"number","nullable":true}`,
		`{"type":["string","null"],"enum":["b",null,"a"]}`:            `{"type":"string","enum":["b","a"],"nullable":true}`,
		`{"allOf":[{"$ref":"#/$defs/O"},{"properties":{"m":{},"a":{"type":"null"}},"required":["m"]}]}`: `{"type":"object",` +
			`"properties":{"z":{"type":"string"},"a":{"type":"null"},"m":{}},"required":["z","m"]}`,
		`{"$ref":"#/$defs/Loop"}`:                                      `{"type":"array","items":{"description":"Has the shape of Loop.","type":"array"}}`,
		`{"default":{"$ref":"#/$defs/O"},"oneOf":[{"type":"object"}]}`: `{"default":{"$ref":"#/$defs/O"},"type":"object","properties":{}}`,
		`{"description":"Own","anyOf":[{"const":1},{"$ref":"#/$defs/List/0"}]}`: `{"description":` +
			`"Own (JSON Schema: {\"anyOf\": [{\"const\": 1}, {\"type\": \"number\"}]})","anyOf":[{"const":1},{"type":"number"}]}`,
		`{"$ref":"#/$defs/Gone"}`: `{"$ref":"#/$defs/Gone","description":"(JSON Schema: {\"$ref\": \"#/$defs/Gone\"})"}`,
	} {
		got := jsontext.Value(rendered(t, template, offering(`{"properties":{"p":`+given+`},`+definitions+`}`)))
		require.NoError(t, got.Compact())
		require.Equal(t, `{"properties":{"p":`+want+`}}`, string(got), given)
	}
}

func TestWritingOutIsBounded(t *testing.T) {
	chain := func(length int, fields string) string {
		var definitions []string
		for i := range length {
			next := fmt.Sprintf(`{"$ref":"#/$defs/D%d"}`, i+1)
			definitions = append(definitions, fmt.Sprintf(`"D%d":{"type":"object","properties":{%s}}`, i, strings.ReplaceAll(fields, "NEXT", next)))
		}
		return `{"type":"object","properties":{"first":{"$ref":"#/$defs/D0"},"last":{"$ref":"#/$defs/L"}},"$defs":{` +
			strings.Join(definitions, ",") + `,"L":{"type":"string","enum":["LastChoice"]}}}`
	}
	all := map[string]*Template{"own": newTemplate(t, ownNotation, loadVocab(t, "dense"))}
	for name, template := range templates(t) {
		if template.abilities.hiddenParts&partRef != 0 {
			all[name] = template
		}
	}
	for name, template := range all {
		for _, schema := range []string{chain(40, `"a":NEXT,"b":NEXT,"c":NEXT`), chain(500, `"a":{"type":"array","items":NEXT}`)} {
			text := rendered(t, template, offering(schema))
			require.Less(t, len(text), 60*len(schema), name)
			require.Contains(t, text, "LastChoice", name)
		}
	}
}

func TestMalformedSchemasAreWrittenOutWithoutHarm(t *testing.T) {
	template := newTemplate(t, ownNotation, loadVocab(t, "dense"))
	for _, name := range []string{"$ref", "allOf", "anyOf", "oneOf", "type", "enum", "items", "properties", "required", "description", "$defs"} {
		for _, value := range []string{`null`, `true`, `1`, `"#"`, `"#/properties/p"`, `[]`, `[null]`, `[true,[1]]`, `{}`, `{"p":1}`} {
			odd := `"` + name + `":` + value
			for _, schema := range []string{
				`{"properties":{"p":{"enum":[1],"$ref":"#/$defs/D",` + odd + `}},"$defs":{"D":{` + odd + `}}}`,
				`{"anyOf":[{` + odd + `},{"type":"null"}],` + odd + `}`,
			} {
				require.True(t, jsontext.Value(rendered(t, template, offering(schema))).IsValid(), schema)
			}
		}
	}
}
