package grammar_test

import (
	"encoding/json/jsontext"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/server/internal/grammar"
)

func newValidator(t *testing.T, schema string) *grammar.Validator {
	t.Helper()
	v, err := grammar.NewValidator(jsontext.Value(schema))
	require.NoError(t, err, "%.200s", schema)
	return v
}

func TestTheValidatorTakesWhatTheGrammarWrites(t *testing.T) {
	for _, c := range slices.Concat(inOtherDialects, enforced, enforcedInResponses) {
		v := newValidator(t, c.schema)
		for _, text := range c.good {
			require.NoError(t, v.Validate(text), "%.200s under %.200s", text, c.schema)
		}
	}
}

func TestTheValidatorNamesTheKeyword(t *testing.T) {
	for _, c := range []struct{ schema, good, bad, cause string }{
		{`{"uniqueItems":true}`, `[1,2]`, `[1,1.0]`, "breaks uniqueItems"},
		{`{"multipleOf":0.1}`, `0.3`, `0.35`, "breaks multipleOf"},
		{`{"not":{"const":1}}`, `2`, `1`, "breaks not"},
		{`{"oneOf":[{"type":"integer"},{"type":"number"}]}`, `0.5`, `1`, "breaks oneOf"},
		{`{"oneOf":[{"format":"date"},{"format":"date-time"}]}`, `"2024-01-31"`, `"a"`, "breaks format"},
		{`{"if":{"required":["a"]},"then":{"required":["b"]}}`, `{}`, `{"a":1}`, "breaks required"},
		{`{"contains":{"const":1},"maxContains":1}`, `[1,2]`, `[2]`, "breaks contains"},
		{`{"dependentRequired":{"a":["b"]}}`, `{"b":1}`, `{"a":1}`, "breaks dependentRequired"},
		{`{"dependencies":{"a":["b"],"c":{"maxProperties":1}}}`, `{"c":1}`, `{"a":1}`, "breaks dependencies"},
		{`{"allOf":[{"properties":{"a":{}}}],"unevaluatedProperties":false}`, `{"a":1}`, `{"b":1}`, "at /b breaks unevaluatedProperties"},
		{`{"propertyNames":{"maxLength":1}}`, `{"a":1}`, `{"ab":1}`, "breaks propertyNames"},
		{`{"minProperties":2}`, `{"a":1,"b":1}`, `{"a":1,"a":1}`, "breaks minProperties"},
		{`{"maxItems":300}`, `[]`, `[` + listOf(301, "1") + `]`, "breaks maxItems"},
		{`{"enum":["a","bb"],"minLength":2}`, `"bb"`, `"a"`, "breaks minLength"},
		{`{"pattern":"^(\\w)\\1(?<!b)$"}`, `"aa"`, `"bb"`, "breaks pattern"},
		{`{"pattern":"^a{2000}$"}`, `"` + strings.Repeat("a", 2000) + `"`, `"a"`, "breaks pattern"},
		{`{"minimum":0,"exclusiveMinimum":true}`, `1`, `0`, "breaks exclusiveMinimum"},
		{`{"type":"array","nullable":true,"items":[{}],"additionalItems":{"maximum":1}}`, `null`, `[5,5]`, "at /1 breaks maximum"},
		{`{"properties":{"a/b":{"anyOf":[{"type":"null"},{"$ref":"#/$defs/set"}]}},"$defs":{"set":{"uniqueItems":true}}}`, `{"a/b":null}`, `{"a/b":[1,1]}`, "at /a~1b breaks uniqueItems"},
		{`{"oneOf":[{"properties":{"k":{"const":1},"v":{"minItems":5}}},{"properties":{"k":{"const":2},"v":{"uniqueItems":true}}}]}`, `{"k":2}`, `{"k":2,"v":[1,1]}`, "breaks uniqueItems"},
		{`{}`, ` {"a":1} `, `{"a":`, "not a whole JSON value"},
		{`{}`, `1`, `1 2`, "not a whole JSON value"},
	} {
		v := newValidator(t, c.schema)
		require.ErrorContains(t, v.Validate(c.bad), c.cause, c.schema)
		require.NoError(t, v.Validate(c.good), c.schema)
	}
}

func TestAnnotationsAreHarmless(t *testing.T) {
	v := newValidator(t, `{"$schema":"urn:unknown","$id":"#/a b","id":1,"title":7,"description":null,"default":"x","examples":{},"deprecated":"no",
		"discriminator":{"propertyName":"k"},"x-other":{"$ref":"#/gone"},"$defs":{"unused":{"type":"text"}},
		"type":"object","required":["a","a"],"properties":{"a":{"format":"email","contentEncoding":"base64"},"t":{"format":"time","pattern":"^\\d\\d:\\d\\d$"}}}`)
	require.NoError(t, v.Validate(`{"a":"no address","t":"12:00"}`))
}

func TestAnUnusableSchemaIsRefusedByCause(t *testing.T) {
	file := filepath.Join(t.TempDir(), "schema.json")
	require.NoError(t, os.WriteFile(file, []byte(`{}`), 0o600))
	for schema, cause := range map[string]string{
		`{"not":{"$ref":"file://` + file + `"}}`:           "points to nothing",
		`{"$dynamicRef":"#a"}`:                             "$dynamicRef is not supported",
		`{"pattern":"(a"}`:                                 `pattern "(a"`,
		`{"patternProperties":{"[":{}}}`:                   `pattern "["`,
		`{"multipleOf":0}`:                                 "multipleOf must be above 0",
		`{"uniqueItems":"yes"}`:                            `"uniqueItems" cannot be`,
		`{"dependentRequired":{"a":{}}}`:                   `"dependentRequired" must list names`,
		`{"enum":[1e999999]}`:                              "in enum has too many digits",
		`{"not":{"anyOf":[` + listOf(20_000, `{}`) + `]}}`: "too complex",
		`{"properties":{"` + strings.Repeat("a", 1<<20) + `":{"anyOf":[` + listOf(100, `{}`) + `]}}}`: "too complex",
	} {
		_, err := grammar.NewValidator(jsontext.Value(schema))
		require.ErrorContains(t, err, cause, "%.80s", schema)
	}
}

func TestTheValidatorsWorkIsBounded(t *testing.T) {
	// Under not, a search that gave up must not count as one that found nothing.
	schema := strings.Replace(doubling(60, "anyOf"), `"$ref":"#/$defs/0"`, `"not":{"$ref":"#/$defs/0"}`, 1)
	require.ErrorContains(t, newValidator(t, schema).Validate(`[`+listOf(100, "1")+`]`), "too much work")
}

func TestAPatternsBacktrackingIsBounded(t *testing.T) {
	v := newValidator(t, `{"not":{"pattern":"^(?!b)(a|bc)*$"}}`)
	require.ErrorContains(t, v.Validate(`"`+strings.Repeat("a", 100_000)+`"`), "too much work")
}

func TestUnwrap(t *testing.T) {
	require.JSONEq(t, `{"type":"null"}`, string(grammar.Unwrap(jsontext.Value(`{"name":"a","strict":true,"schema":{"type":"null"}}`))))
	for _, schema := range []string{`{"type":"object","schema":{}}`, `{"name":"a"}`, `true`, ``} {
		require.Equal(t, schema, string(grammar.Unwrap(jsontext.Value(schema))))
	}
}
