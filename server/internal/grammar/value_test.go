package grammar_test

import (
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/server/internal/grammar"
	"simmer/server/internal/grammar/grammartest"
)

func valueGrammar(t *testing.T, schema string) string {
	t.Helper()
	b := grammar.New()
	rule, err := b.Value(jsontext.Value(schema))
	require.NoError(t, err)
	return b.GBNF(rule)
}

// listOf joins n texts, each made from its number.
func listOf(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(format, "%d", fmt.Sprint(i))
	}
	return strings.Join(items, ",")
}

type schemaCase struct {
	schema    string
	good, bad texts
}

// enforced holds schemas of which every keyword is enforced.
var enforced = []schemaCase{
	{`true`, texts{`null`, `-1.5e+10`, `[1, {"a": [true, "é\n\u00e9\ud83d\ude00"]}]`, "{\n  \"a\": {}\n}"},
		texts{``, `01`, `1.`, `[1,]`, `{"a"}`, "\"\n\"", `"\x"`, `"\ud83d"`, ` 1`, "[\n\n\n]", `[   1]`}},
	{`{"type":["boolean","null"]}`, texts{`true`, `null`}, texts{`0`}},
	{`{"type":"object"}`, texts{`{}`, `{"a":1,"b":[]}`}, texts{`[]`}},
	{`{"type":"object","properties":{"z":{"type":"string"},"a":{"type":"integer"},"m":{"type":"number"}},"required":["a"]}`,
		texts{`{"a":1}`, `{"z": "", "a": -3, "m": 0.5}`}, texts{`{}`, `{"a":1,"z":""}`, `{"a":1.5}`, `{"a":1,"x":1}`, `{"a":1,}`}},
	{`{"properties":{"a":true,"no":false,"q\"\n":{"const":1}}}`, texts{`{ }`, `{"q\"\n":1}`, `{"a":[],"q\"\n":1}`}, texts{`{"no":1}`, `{,"q\"\n":1}`}},
	{`{"type":"object","properties":{"ab":{"type":"null"}},"additionalProperties":{"type":"integer"}}`,
		texts{`{"x":1}`, `{"ab":null,"a":2,"abc":3,"":4}`}, texts{`{"x":1,"ab":1}`, `{"a\u0062":1}`, `{"x":"1"}`}},
	{`{"type":"object","additionalProperties":false}`, texts{`{}`}, texts{`{"a":1}`}},
	{`{"type":"array","items":{"type":"boolean"},"minItems":2,"maxItems":3}`,
		texts{`[true,false]`, `[true, true, true]`}, texts{`[true]`, `[true,true,true,true]`, `[1,2]`}},
	{`{"type":"array","prefixItems":[{"const":1},{"const":2}],"items":{"const":3},"minItems":1,"maxItems":4}`,
		texts{`[1]`, `[1,2]`, `[1,2,3,3]`}, texts{`[]`, `[1,3]`, `[1,2,3,3,3]`}},
	{`{"type":"array","prefixItems":[{"const":1},{"const":2}],"items":false}`, texts{`[]`, `[1,2]`}, texts{`[1,2,3]`}},
	{`{"type":"array","maxItems":0}`, texts{`[]`}, texts{`[1]`}},
	{`{"type":"string","minLength":3,"maxLength":5}`, texts{`"a\n😀"`, `"abcd\ud83d\ude00"`}, texts{`"ab"`, `"abcdef"`}},
	{`{"enum":["a","ab","\u00e9\"",1,12,null,{"k":[1,{}]}]}`, texts{`"ab"`, `"é\""`, `1`, `12`, `null`, `{"k": [1, {}]}`}, texts{`"b"`, `2`, `{"k":[1]}`}},
	{`{"type":"string","enum":["a","b",1],"allOf":[{"enum":["\u0062","c",1]}]}`, texts{`"b"`}, texts{`"a"`, `"c"`, `1`}},
	{`{"anyOf":[{"type":"string","maxLength":1},{"type":"null"},false]}`, texts{`"a"`, `null`}, texts{`"ab"`, `1`}},
	{`{"type":"object","properties":{"a":{"const":1},"b":{"const":2}},"anyOf":[{"required":["a"]},{"required":["b"]}]}`,
		texts{`{"a":1}`, `{"b":2}`, `{"a":1,"b":2}`}, texts{`{}`}},
	{`{"oneOf":[{"properties":{"k":{"const":"n"},"v":{"type":"number"}},"required":["k","v"]},{"properties":{"k":{"const":"s"}},"required":["k"]}]}`,
		texts{`{"k":"n","v":1}`, `{"k":"s"}`}, texts{`{"k":"n"}`, `{"k":"s","v":1}`}},
	{`{"allOf":[{"$ref":"#/definitions/a~1b%20c"},{"properties":{"b":{"type":"null"},"a":{"maximum":5}},"required":["b"]}],
		"definitions":{"a/b c":{"type":"object","properties":{"a":{"type":"integer","minimum":3}},"required":["a"]}}}`,
		texts{`{"a":4,"b":null}`}, texts{`{"a":4}`, `{"b":null}`, `{"a":6,"b":null}`, `{"a":2,"b":null}`}},
	{`{"type":"object","properties":{"next":{"anyOf":[{"$ref":"#"},{"type":"null"}]}},"required":["next"]}`,
		texts{`{"next":{"next":{"next":null}}}`}, texts{`{"next":{}}`}},
	{`{"$ref":"#/$defs/a","$defs":{"a":{"type":"array","items":{"$ref":"#/$defs/b"},"maxItems":2},"b":{"anyOf":[{"$ref":"#/$defs/a"},{"const":0}]}}}`,
		texts{`[[0,[]],0]`}, texts{`0`, `[[1]]`}},
	{`{"properties":{"endless":{"$ref":"#/$defs/e"}},"$defs":{"e":{"properties":{"e":{"$ref":"#/$defs/e"}},"required":["e"]}}}`, texts{`{}`}, nil},
	{`{"type":"integer","exclusiveMinimum":-12.5,"exclusiveMaximum":1e2}`, texts{`-12`, `0`, `99`}, texts{`-13`, `100`, `-0`, `07`}},
	{`{"type":"integer","minimum":-9007199254740991,"maximum":9007199254740991}`,
		texts{`9007199254740991`, `-9007199254740991`, `8999999999999999`, `5`}, texts{`9007199254740992`, `-10000000000000000`}},
	{`{"type":"string","format":"date"}`, texts{`"2024-02-29"`, `"2000-02-29"`, `"1999-12-31"`}, texts{`"2023-02-29"`, `"1900-02-29"`, `"2024-04-31"`}},
	{`{"type":"string","format":"time"}`, texts{`"23:59:59.5+01:00"`}, texts{`"24:00:00Z"`, `"12:00:00"`}},
	{`{"type":"string","format":"date-time"}`, texts{`"2024-01-31T00:00:00Z"`}, texts{`"2024-01-31"`}},
	{`{"type":"string","format":"uuid"}`, texts{`"123e4567-e89b-12d3-A456-426614174000"`}, texts{`"123e4567"`}},
	{`{"type":"string","pattern":"^[a-c\"\\\\]+\\n\\d{2}$"}`, texts{`"a\"\\\n12"`}, texts{"\"a\n12\"", `"a"\n12"`, `"a\n1"`}},
	{`{"type":"string","pattern":"b+c","maxLength":4}`, texts{`"bc"`, `"\tbc😀"`}, texts{`"ac"`, `"aabca"`}},
	{`{"type":"string","pattern":"^(\\w+\\s?)*$","minLength":2}`, texts{`"` + strings.Repeat("a", 200) + ` b"`}, texts{`"a"`, `"a  b"`}},
	{`{"type":"string","pattern":"^(?i:ab).\\p{Greek}$|^$"}`, texts{`"aB\"λ"`, `""`}, texts{`"ab\nλ"`, `"abcd"`}},
	{`{"type":"number","minimum":0,"maximum":1}`, texts{`0`, `0.0`, `0.85`, `1`, `1.00`, `5e-05`, `1.5E-7`}, texts{`1.01`, `2`, `-0.1`, `2e0`, `1e1`, `0.`, `00`}},
	{`{"type":"number","exclusiveMinimum":0,"exclusiveMaximum":1}`, texts{`0.001`, `0.999`, `1e-200`}, texts{`0`, `0.0`, `1`, `0.99999999999999999999`}},
	{`{"type":"number","minimum":-273.15}`, texts{`-273.15`, `-273.1`, `-0.5`, `6.02e+23`, `-1e-3`}, texts{`-273.151`, `-274`, `-1e3`}},
	{`{"type":"number","minimum":1e30}`, texts{`1e30`, `1` + strings.Repeat("0", 30)}, texts{`9e29`, `1`}},
	{`{"type":"number","minimum":0,"multipleOf":0.01}`, texts{`19.99`, `3`, `0.50`, `0.500`}, texts{`0.001`, `1e-3`}},
	{`{"type":"number","multipleOf":0.25}`, texts{`-1.75`, `2.5`, `7`}, texts{`0.2`, `1.3`}},
	{`{"type":"integer","multipleOf":2.5,"allOf":[{"multipleOf":3}]}`, texts{`0`, `-45`, `15000000000000000015`}, texts{`5`, `3`, `7.5`}},
	{`{"type":"integer","multipleOf":1000}`, texts{`123000`}, texts{`100`}},
	// Zod 3 writes an optional value so.
	{`{"anyOf":[{"not":{}},{"type":"boolean"}]}`, texts{`true`}, texts{`1`}},
}

// enforcedInResponses holds those that a tool's grammar leaves loose.
var enforcedInResponses = []schemaCase{
	{`{"type":"array","items":{"enum":["a","b","c","\u0061"]},"uniqueItems":true,"minItems":2}`, texts{`["c","a"]`, `["b", "c", "a"]`}, texts{`["a"]`, `["a","a"]`, `["a","b","a"]`}},
	{`{"type":"array","items":{"enum":[1,2,3]},"uniqueItems":true,"maxItems":2}`, texts{`[]`, `[3,1]`}, texts{`[1,2,3]`}},
	{`{"type":"object","propertyNames":{"pattern":"^[a-z]+$"},"additionalProperties":{"type":"null"},"minProperties":1,"maxProperties":2}`,
		texts{`{"a":null}`, `{"a":null,"b":null}`}, texts{`{}`, `{"A":null}`, `{"a":null,"b":null,"c":null}`}},
	{`{"type":"object","propertyNames":{"enum":["a","b"]},"additionalProperties":{"type":"null"},"required":["a"]}`, texts{`{"a":null,"b":null}`}, texts{`{"a":null,"c":null}`}},
	{`{"type":"object","properties":{"a":{"const":1},"b":{"const":2}},"minProperties":1}`, texts{`{"b":2}`}, texts{`{}`}},
	{`{"type":"object","patternProperties":{"^a":{"type":"null"}},"additionalProperties":false}`, texts{`{"ab":null}`}, texts{`{"a":1}`, `{"b":null}`}},
	{`{"type":"object","patternProperties":{"^a":{"const":1},"b$":{"const":2}},"additionalProperties":{"const":3}}`,
		texts{`{"a":1,"b":2,"c":3}`}, texts{`{"a":3}`, `{"ab":1}`, `{"c":1}`}},
}

const zodEmail = `"^(?!\\.)(?!.*\\.\\.)([A-Za-z0-9_'+\\-\\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\\-]*\\.)+[A-Za-z]{2,}$"`

// inOtherDialects holds schemas that are not of draft 2020-12, or not only.
var inOtherDialects = []schemaCase{
	{`{"type":"string","enum":["a"],"nullable":true}`, texts{`"a"`, `null`}, texts{`"b"`}},
	{`{"required":["x"],"additionalProperties":{"type":"integer"}}`, texts{`{"x":1,"y":2}`}, texts{`{"x":"1"}`, `{"y":1}`}},
	{`{"type":"STRING","pattern":"^\\u00e9\\\\u0041$"}`, texts{`"é\\u0041"`}, texts{`"e"`}},
	{`{"type":"array","items":[{"const":1}],"additionalItems":{"const":2}}`, texts{`[1,2,2]`}, texts{`[1,1]`}},
	{`{"type":"integer","minimum":0,"exclusiveMinimum":true}`, texts{`1`, `9223372036854775807`}, texts{`0`}},
	{`{"type":"integer","minimum":-1e400,"maximum":18446744073709551615}`, texts{`-5`, `18446744073709551615`}, nil},
}

func TestValue(t *testing.T) {
	long := strings.Repeat("a", 2000)
	for _, c := range slices.Concat([]schemaCase{
		{`{"type":"string","minLength":2000,"maxLength":2001}`, texts{`"` + long + `"`}, texts{`"` + long[1:] + `"`, `"` + long + `aa"`}},
		{`{"type":"string","maxLength":1000000}`, texts{`"` + long + `"`}, nil},
		{`{"type":"array","minItems":1,"maxItems":9007199254740991}`, texts{`[` + listOf(300, "%d") + `]`}, texts{`[]`}},
		{`{"properties":{` + listOf(512, `"p%d":{"const":%d}`) + `}}`, texts{`{"p511":511}`, `{` + listOf(20, `"p%d":%d`) + `,"p300":300}`}, texts{`{"p2":2,"p1":1}`}},
		{`{"enum":[` + listOf(10_000, `"v%d"`) + `]}`, texts{`"v9999"`}, texts{`"v10000"`}},
		// Zod's pattern for an email address, and Pydantic's for a decimal.
		{`{"type":"string","format":"email","pattern":` + zodEmail + `}`, texts{`"a.b@c.de"`}, texts{`".a@c.de"`, `"a..b@c.de"`, `"a"`}},
		{`{"type":"string","pattern":"^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$"}`, texts{`"-1.5"`}, texts{`"-."`, `""`, `"a"`}},
		{`{"type":"string","pattern":"^(?=.*[)\\d])(?!x).{2}$"}`, texts{`"a1"`}, texts{`"ab"`, `"x1"`}},
		// A validator has to finish these.
		{`{"type":"string","pattern":"^a(?!a)","format":"email","not":{"const":"a"}}`, texts{`"a"`}, texts{`1`}},
		{`{"type":"string","pattern":"^(?!a)b|a"}`, texts{`"a"`}, nil},
		{`{"type":"string","pattern":"\\bb"}`, texts{`"a"`}, nil},
		{`{"type":"string","pattern":"a.{30}$"}`, texts{`"b"`}, nil},
		{`{"type":"integer","minimum":5,"multipleOf":99991,"description":null,"maximum":null}`, texts{`5`}, texts{`4`}},
	}, inOtherDialects, enforced, enforcedInResponses) {
		t.Run(fmt.Sprintf("%.60s", c.schema), func(t *testing.T) { check(t, valueGrammar(t, c.schema), c.good, c.bad) })
	}
}

func TestIntegerBounds(t *testing.T) {
	random := testkit.Rand(1)
	number := func() int { return (random.IntN(20_000) - 10_000) / []int{1, 10, 100, 1000}[random.IntN(4)] }
	for range 100 {
		a, b := number(), number()
		low, high := min(a, b), max(a, b)
		gbnf := valueGrammar(t, fmt.Sprintf(`{"type":"integer","minimum":%d,"maximum":%d}`, low, high))
		for _, n := range []int{low - 1, low, low + 1, high - 1, high, high + 1, 0, number(), number(), number()} {
			require.Equal(t, low <= n && n <= high, grammartest.Accepts(t, gbnf, fmt.Sprint(n)), "%d in %d to %d", n, low, high)
		}
	}
}

func TestNumberBoundsAndSteps(t *testing.T) {
	random := testkit.Rand(1)
	thousandths := func() int {
		return (random.IntN(200_000) - 100_000) / []int{1, 100, 10_000}[random.IntN(3)] * []int{1, 10, 1000}[random.IntN(3)]
	}
	spell := func(n int) string { return strconv.FormatFloat(float64(n)/1000, 'f', -1, 64) }
	for range 100 {
		step := []int{1, 10, 250, 500, 1500, 3000, 7000, 60_000}[random.IntN(8)]
		a, b := thousandths(), thousandths()
		low, high := min(a, b)-step, max(a, b)+step
		schema := fmt.Sprintf(`{"type":"number","exclusiveMinimum":%s,"maximum":%s,"multipleOf":%s}`, spell(low), spell(high), spell(step))
		gbnf := valueGrammar(t, schema)
		for _, near := range []int{low, high, 0, thousandths()} {
			for _, n := range []int{near, near + 1, near / step * step, (near/step + 1) * step, (near/step - 1) * step} {
				require.Equal(t, low < n && n <= high && n%step == 0, grammartest.Accepts(t, gbnf, spell(n)), "%s under %s", spell(n), schema)
			}
		}
	}
}

// doubling has n definitions that each refer to the next twice.
func doubling(n int, keyword string) string {
	var defs strings.Builder
	for i := range n {
		fmt.Fprintf(&defs, `"%d":{"%s":[{"$ref":"#/$defs/%d"},{"$ref":"#/$defs/%[3]d"}]},`, i, keyword, i+1)
	}
	return fmt.Sprintf(`{"$ref":"#/$defs/0","$defs":{%s"%d":{"type":"object"}}}`, defs.String(), n)
}

var faulty = []struct{ schema, cause string }{
	{``, "not valid JSON"},
	{`{"type":`, "not valid JSON"},
	{`"object"`, "must be an object or a boolean"},
	{`{"properties":{"a":1}}`, "must be an object or a boolean"},
	{`{"type":"text"}`, `unknown type "text"`},
	{`{"properties":[]}`, `"properties" cannot be []`},
	{`{"required":[1]}`, "must list names"},
	{`{"$ref":"#/$defs/gone"}`, "points to nothing"},
	{`{"$ref":"other.json#/a"}`, "points to nothing"},
	{`{"$ref":"#"}`, "leads back to itself"},
	{`{"anyOf":[{"$ref":"#"},{"type":"null"}]}`, "leads back to itself"},
	{`{"properties":{"a":{"$ref":"#"}},"required":["a"]}`, "no value satisfies"},
	{`false`, "no value satisfies"},
	{`{"enum":[]}`, "no value satisfies"},
	{`{"type":"integer","minimum":2,"maximum":1}`, "no value satisfies"},
	{`{"type":"string","pattern":"^a$","minLength":2}`, "no value satisfies"},
	{`{"type":"string","minLength":1000000}`, "minLength is 1000000"},
	{`{"type":"array","minItems":1e12}`, "minItems is"},
	{`{"type":"array","minItems":2,"maxItems":1}`, "no value satisfies"},
	{`{"properties":{` + listOf(5000, `"p%d":{}`) + `}}`, "more than 512 properties"},
	{strings.Repeat(`{"items":`, 5000) + `{}` + strings.Repeat(`}`, 5000), "too complex"},
	{doubling(60, "anyOf"), "too complex"},
	{doubling(60, "allOf"), "too complex"},
	{`{"allOf":[` + listOf(40, `{"anyOf":[{"required":["a%d"]},{"required":["b%d"]}]}`) + `]}`, "too complex"},
	{`{"properties":{"a":{"const":"` + strings.Repeat("a", 4<<20) + `"}}}`, "too large"},
}

func TestValueNamesTheFault(t *testing.T) {
	b := grammar.New()
	for _, c := range faulty {
		_, err := b.Value(jsontext.Value(c.schema))
		require.ErrorContains(t, err, c.cause, "%.80s", c.schema)
	}
	rule, err := b.Value(jsontext.Value(`{"type":"object"}`))
	require.NoError(t, err)
	check(t, b.GBNF(rule), texts{`{"a":1}`}, texts{`1`})
}
