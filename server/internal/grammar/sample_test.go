package grammar_test

import (
	"encoding/json/jsontext"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/server/internal/grammar/grammartest"
)

// babble samples from random logits that lean more and more toward closing what is open.
func babble(t *testing.T, gbnf string, random *rand.Rand) string {
	t.Helper()
	vocab := grammartest.Vocab(t)
	sampler, err := vocab.NewSampler(llama.Sampling{RepeatPenalty: 1, Samplers: texts{"temperature"}, Grammar: gbnf}, nil, 1)
	require.NoError(t, err)
	defer sampler.Close()
	logits, text := make([]float32, vocab.Size()), ""
	for step := range 2000 {
		for token := range logits {
			logits[token] = random.Float32()
			if piece := vocab.Piece(llama.Token(token)); len(piece) == 1 && strings.Contains(`"]}`, piece) {
				logits[token] += float32(min(step, 100)) / 200
			}
		}
		token, err := sampler.Sample(logits)
		require.NoError(t, err, "after %q", text)
		if vocab.EndsGeneration(token) {
			return text
		}
		text += vocab.Piece(token)
	}
	require.Fail(t, "the value does not end", "%.200s", text)
	return ""
}

func validator(t *testing.T, schema string) *jsonschema.Schema {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(schema))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	require.NoError(t, compiler.AddResource("urn:schema", document))
	compiled, err := compiler.Compile("urn:schema")
	require.NoError(t, err)
	return compiled
}

func TestSampledValuesAreValid(t *testing.T) {
	for i, c := range slices.Concat(enforced, enforcedInResponses) {
		t.Run(fmt.Sprintf("%.60s", c.schema), func(t *testing.T) {
			random := testkit.Rand(uint64(i))
			// As an argument, the schema's references start two steps further down.
			tool := `{"type":"object","required":["v"],"properties":{"v":` + strings.ReplaceAll(c.schema, `"#`, `"#/properties/v`) + `}}`
			grammars := [][2]string{{c.schema, valueGrammar(t, c.schema)}}
			if i < len(enforced) && !strings.Contains(c.schema, "endless") {
				grammars = append(grammars, [2]string{tool, argumentsGrammar(tool)})
			}
			for _, pair := range grammars {
				schema := validator(t, pair[0])
				for range 5 {
					text := babble(t, pair[1], random)
					require.True(t, jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true)), text)
					value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
					require.NoError(t, err, text)
					require.NoError(t, schema.Validate(value), text)
				}
			}
		})
	}
}
