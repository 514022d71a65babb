package grammar_test

import (
	"encoding/json/jsontext"
	"fmt"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/server/internal/grammar"
	"simmer/server/internal/grammar/grammartest"
)

// wander writes random text under a grammar, which must pass the check and never lead nowhere.
// It reports whether the text came to its end within a few hundred tokens.
func wander(t *testing.T, gbnf, schema string, seed uint64) (text string, ended bool) {
	t.Helper()
	vocab, random := grammartest.Vocab(t), testkit.Rand(seed)
	sampler, err := vocab.NewSampler(llama.Sampling{RepeatPenalty: 1, Samplers: texts{"temperature"}, Grammar: gbnf}, nil, 1)
	require.NoError(t, err, schema)
	defer sampler.Close()
	// Trying single characters is far quicker than filtering the vocabulary.
	likely, err := vocab.Tokenize("\"\n]\n}\n,\n:\n0\n7\n-\na\n[\n{", llama.TokenizeOptions{})
	require.NoError(t, err)
	logits := make([]float32, vocab.Size())
next:
	for range 200 {
		if sampler.Force(vocab.EOS()) == nil {
			return text, true
		}
		for range len(likely) {
			if token := likely[random.IntN(len(likely))]; vocab.Piece(token) != "\n" && sampler.Force(token) == nil {
				text += vocab.Piece(token)
				continue next
			}
		}
		for token := range logits {
			logits[token] = random.Float32()
		}
		token, err := sampler.Sample(logits)
		require.NoError(t, err, "after %q under %s", text, schema)
		text += vocab.Piece(token)
	}
	return text, false
}

// Any schema is refused or gives a grammar of JSON. As a tool's it is never refused, and gives one of objects.
func FuzzAnySchema(f *testing.F) {
	for i, c := range enforced {
		f.Add(c.schema, testkit.RandomEdits(uint64(i), i%3), uint64(i))
	}
	f.Fuzz(func(t *testing.T, schema string, edits []byte, seed uint64) {
		schema = testkit.EditJSON(schema, edits)
		b := grammar.New()
		if rule, err := b.Value(jsontext.Value(schema)); err == nil {
			text, ended := wander(t, b.GBNF(rule), schema, seed)
			require.True(t, !ended || jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true)), "%q under %s", text, schema)
		}
		tool := `{"required":["v"],"properties":{"v":` + strings.ReplaceAll(schema, `"#`, `"#/properties/v`) + `}}`
		if seed%2 == 0 {
			tool = schema
		}
		text, ended := wander(t, b.GBNF(b.Arguments(jsontext.Value(tool))), tool, seed)
		require.True(t, !ended || text[0] == '{' && jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true)), "%q under %s", text, tool)
	})
}

// choices builds a schema of enforced keywords from a fuzzer's bytes.
type choices []byte

func (c *choices) pick(options ...string) string {
	if len(*c) == 0 {
		return options[0]
	}
	picked := options[int((*c)[0])%len(options)]
	*c = (*c)[1:]
	return picked
}

// schema fills in a template: % stands for a count, ? for a bound, & for a step, @ for a schema and ~ for a pattern.
func (c *choices) schema(depth int) string {
	templates := texts{
		`true`, `false`, `{"type":"null"}`, `{"type":["integer","string"]}`, `{"type":"number"}`, `{"$ref":"#/$defs/d"}`,
		`{"type":"integer","minimum":?,"exclusiveMaximum":?}`, `{"type":"integer","exclusiveMinimum":?,"maximum":?}`,
		`{"type":"number","minimum":?,"exclusiveMaximum":?}`, `{"type":"number","exclusiveMinimum":?}`, `{"type":"number","maximum":?,"multipleOf":&}`,
		`{"type":"integer","multipleOf":&}`, `{"type":"array","items":{"enum":[?,"a",null]},"uniqueItems":true,"maxItems":%}`,
		`{"type":"string","minLength":%,"maxLength":%}`, `{"type":"string","pattern":"~~~","maxLength":%}`,
		`{"type":"array","items":@,"minItems":%,"maxItems":%}`, `{"type":"array","prefixItems":[@,@],"items":@,"minItems":%}`,
		`{"type":"object","properties":{"a":@,"b":@},"required":["a"]}`, `{"type":"object","properties":{"b":@},"additionalProperties":@}`,
		`{"type":"object","required":["b"],"additionalProperties":@}`, `{"anyOf":[@,@]}`, `{"allOf":[@,@]}`,
	}
	if depth == 0 {
		templates = templates[:15]
	}
	var schema strings.Builder
	for _, char := range c.pick(templates...) {
		switch char {
		case '%':
			schema.WriteString(c.pick("2", "0", "1", "3", "9"))
		case '?':
			schema.WriteString(c.pick("0", "1", "-1", "9.5", "10", "-99", "100", "1e3", "-0.5", "0.125"))
		case '&':
			schema.WriteString(c.pick("2", "0.5", "0.01", "3", "1.5", "10"))
		case '~':
			schema.WriteString(c.pick("", "^", "$", "a", "a*", "[^a]", ".", `\\d+`, `(a|é)?`, "|", `\"`, `\\\\`, `\\s{2}`))
		case '@':
			schema.WriteString(c.schema(depth - 1))
		default:
			schema.WriteRune(char)
		}
	}
	return schema.String()
}

// What is written under a schema of enforced keywords is valid to another validator.
func FuzzEnforcedSchema(f *testing.F) {
	for seed := range uint64(60) {
		f.Add(testkit.RandomEdits(seed, 8), seed)
	}
	f.Fuzz(func(t *testing.T, picks []byte, seed uint64) {
		c := choices(picks)
		schema := fmt.Sprintf(`{"allOf":[%s],"$defs":{"d":{"type":"array","items":%s}}}`, c.schema(3), c.schema(1))
		b := grammar.New()
		rule, err := b.Value(jsontext.Value(schema))
		if err != nil {
			require.Regexp(t, "no value satisfies|too complex", err.Error(), schema)
			return
		}
		if text, ended := wander(t, b.GBNF(rule), schema, seed); ended {
			value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
			require.NoError(t, err, text)
			require.NoError(t, validator(t, schema).Validate(value), "%q under %s", text, schema)
			require.NoError(t, newValidator(t, schema).Validate(text), "%q under %s", text, schema)
		}
	})
}

// Where a grammar cannot enforce a schema, the Validator passes just the replies that another validator does.
func FuzzValidatedSchema(f *testing.F) {
	for seed := range uint64(60) {
		f.Add(testkit.RandomEdits(seed, 8), seed)
	}
	f.Fuzz(func(t *testing.T, picks []byte, seed uint64) {
		c := choices(picks)
		template := c.pick(
			`{"oneOf":[%s,%s]`, `{"allOf":[%s],"not":%s`, `{"if":%s,"then":false,"else":%s`,
			`{"type":"array","items":%s,"contains":%s,"uniqueItems":true`, `{"type":"object","anyOf":[%s],"unevaluatedProperties":%s`)
		schema := fmt.Sprintf(template+`,"$defs":{"d":{"type":"array"}}}`, c.schema(2), c.schema(2))
		b := grammar.New()
		rule, err := b.Value(jsontext.Value(schema))
		if err != nil {
			require.Regexp(t, "no value satisfies|too complex", err.Error(), schema)
			return
		}
		if text, ended := wander(t, b.GBNF(rule), schema, seed); ended {
			value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
			require.NoError(t, err, text)
			require.Equal(t, validator(t, schema).Validate(value) == nil, newValidator(t, schema).Validate(text) == nil, "%q under %s", text, schema)
		}
	})
}
