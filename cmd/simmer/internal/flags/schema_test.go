package flags

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASchemaIsTakenOutOfItsWrapper(t *testing.T) {
	const schema = `{"type":"object","properties":{"name":{},"schema":{}},"name":"n","schema":{}}`
	for _, given := range []string{
		schema,
		`{"name":"n","schema":` + schema + `}`,
		`{"schema":` + schema + `}`,
		`{"name":"n","description":"d","strict":true,"schema":` + schema + `}`,
		`{"type":"json_schema","json_schema":{"name":"n","schema":` + schema + `}}`,
		`{"type":"json_schema","name":"n","schema":` + schema + `}`,
		`{"type":"json_object","schema":` + schema + `}`,
		`{"response_format":{"type":"json_schema","json_schema":{"schema":` + schema + `}}}`,
		`{"format":{"type":"json_schema","schema":` + schema + `}}`,
		`{"type":"function","function":{"name":"n","parameters":` + schema + `}}`,
		`{"name":"n","input_schema":` + schema + `}`,
	} {
		for _, line := range []string{"-j " + given, "-jf " + savedFile(t, given)} {
			c, err := parse(line, nil)
			require.NoError(t, err, given)
			assert.Equal(t, schema, c.Serving.JSONSchema, given)
		}
	}
	for _, plain := range []string{`{}`, `true`, `{"description":"d"}`, `{"format":"date"}`, `{"type":"object","name":"n"}`} {
		c, err := parse("-j "+plain, nil)
		require.NoError(t, err, plain)
		assert.Equal(t, plain, c.Serving.JSONSchema)
	}
}

func TestWhatIsNoSchemaIsRefused(t *testing.T) {
	for content, cause := range map[string]string{
		`{"name":"n","strict":true}`:        "no schema",
		`{"name":"n","shema":{}}`:           "no schema",
		`{"type":"json_schema"}`:            "no schema",
		`{"name":"n","schema":"{}"}`:        "object",
		`[{"type":"string"}]`:               "object",
		"{\n\"type\": \"string\",\n// x\n}": "line 3",
	} {
		_, err := parse("-jf "+savedFile(t, content), nil)
		assert.ErrorContains(t, err, cause, content)
	}
}
