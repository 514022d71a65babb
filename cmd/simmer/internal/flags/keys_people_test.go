package flags

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"simmer/server"
)

func TestPeopleAreReadHoweverTheFileWasSavedOrTyped(t *testing.T) {
	const plain = "[ann]\nkey = a#1==\nadmin = true\n\n[Bob Ó]\nkey = b\nweight = 0.5\nmax-requests = 2\nmodels = x, o/y:Q4\n"
	for _, content := range []string{
		plain, "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"), strings.ReplaceAll(plain, "\n", "\r"), inUTF16(t, plain),
		strings.ReplaceAll(plain, " = ", ": "), strings.ReplaceAll(plain, " = ", "\u00a0=\u00a0"), strings.ReplaceAll(plain, "\n", " ; why\n\t"),
		strings.ReplaceAll(plain, "[Bob", "\ufeff[Bob"),
		plain + "[gone]\n# key = g\nadmin = true\n;[left]\n;key = l\n",
		"[ \"ann\" ] # boss\nKey=“a#1==”\nADMIN=Yes\nmodels=*\n[Bob Ó]\nkey='b'\nadmin=no\nweight=.5\nmax_requests=\"2\"\nmodels=\"x\", \"o/y:Q4\"",
	} {
		c, err := parse("--keys "+savedFile(t, content), nil)
		if assert.NoError(t, err, content) {
			assert.Equal(t, []server.Person{
				{Name: "ann", Key: "a#1==", IsAdmin: true, Weight: 1}, {Name: "Bob Ó", Key: "b", Weight: 0.5, MaxRequests: 2, Models: []string{"x", "o/y:Q4"}},
			}, c.Server.People, content)
		}
	}
}

func TestAFaultAmongThePeopleNamesItsLineAndNoKey(t *testing.T) {
	for rest, cause := range map[string]string{
		"s3cret":                       "line 3: must be",
		"s3cret==":                     "line 3: has an unknown setting",
		"admn = true":                  "line 3: has an unknown setting",
		"key = s3cret2":                "line 3: key is set already, on line 2",
		"admin = s3cret":               "line 3: admin must be true or false",
		"admin =":                      "line 3: admin has no value",
		"weight = 1,5":                 "line 3: weight must be",
		"weight = 0":                   "line 3: weight must be",
		"weight = NaN":                 "line 3: weight must be",
		"max-requests = 0":             "line 3: max-requests must be",
		"models = ,":                   "line 3: models must be",
		"models = a b":                 "line 3: models must be",
		"models = a;b":                 "line 3: models must be",
		"models = [a, b]":              "line 3: models must be",
		"models = qwen*":               "line 3: models must be",
		"[ANN]\nkey = b":               "line 3: ANN has a section already, on line 1",
		"[bob]":                        "line 3: this section has no key",
		"[*]\nweight = 2":              "line 3: a name has",
		"[bob]\nkey = s3cret":          "line 4: bob has the same key as ann",
		"[bob]\nkey = # s3cret":        "line 4: key has no value",
		"[bob]\nkey = #s3cret":         "line 4: key may be missing",
		"[bob]\nkey = $BOB_KEY":        "line 4: key names a variable",
		"[bob]\nkey = s3cret, b":       "line 4: key has a comma",
		"[bob]\nkey = \"s3cret":        "line 4: key has no closing quote",
		"[bob]\nkey = s3cret\u200b":    "line 4: key has an invisible",
		"#[bob]\n#key = b\nadmin = on": "line 5: follows a name that is commented out, on line 3",
	} {
		_, err := parse("--keys "+savedFile(t, "[ann]\r\nkey = s3cret\r\n"+rest), nil)
		if assert.ErrorContains(t, err, cause, rest) {
			assert.NotContains(t, err.Error(), "s3cret")
		}
	}
	for content, cause := range map[string]string{"key = a": "line 1: stands before", "[ann]\n#key = a": "would be open", " ": "empty"} {
		_, err := parse("--keys "+savedFile(t, content), nil)
		assert.ErrorContains(t, err, cause)
	}
}

func TestEachFileOfKeysIsReloadedByItself(t *testing.T) {
	unnamed, people := savedFile(t, "old"), savedFile(t, "[ann]\nkey = a")
	_, err := parse("--api-key a --keys "+people, nil)
	require.ErrorContains(t, err, "line 2: --api-key or --api-key-file has the key of ann too")
	c, err := parse("--api-key given --api-key-file "+unnamed+" --keys "+people, nil)
	require.NoError(t, err)
	reload := func(unnamedText, peopleText string) (keys []string, faults int) {
		require.NoError(t, os.WriteFile(unnamed, []byte(unnamedText), 0o600))
		require.NoError(t, os.WriteFile(people, []byte(peopleText), 0o600))
		faults = len(c.Keys.Update(c.Keys.Read()))
		keys, persons := c.Keys.Current()
		return append(keys, persons[0].Key), faults
	}
	for _, step := range []struct {
		unnamed, people, want string
		faults                int
	}{
		{"", "[bob]\nkey = b", "given old b", 1},
		{"new", "[bob", "given new b", 1},
		{"b", "[bob]\nkey = b", "given new b", 1},
		{"last", "[cat]\nkey = c", "given last c", 0},
	} {
		keys, faults := reload(step.unnamed, step.people)
		require.Equal(t, []any{step.want, step.faults}, []any{strings.Join(keys, " "), faults})
	}
}
