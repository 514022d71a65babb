package flags

import (
	"encoding/base64"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func savedFile(t *testing.T, content string) string {
	file := filepath.Join(t.TempDir(), "saved")
	require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
	return file
}

func inUTF16(t *testing.T, text string) string {
	encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	return encoded
}

func TestKeyFilesAreReadAsMeant(t *testing.T) {
	for _, content := range []string{
		"---\n[keys]\n; team keys\n// old\none\n=====\n;;\ntwo\n",
		"\"one\"\n'two'",
		"“one”\n`two`",
		"one ; Ann\ntwo\t// Bob, until May",
		"\"one\" # Ann's\n\"two\"; Bob's",
		`"one", "two",`,
		`["one","two"]`,
		"[\n  \"one\",\n  \"two\"\n]\n",
		"API_KEY=one\nexport BOB_API_KEY = \"two\" # Bob",
		"LLAMA_API_KEY=one,two",
		`LLAMA_API_KEY="one,two"`,
		"\ufeffone\r\n\ufefftwo\r\n",
		"\ufeffone\ufefftwo",
		"one\n\ufeff# Bob\ntwo",
		"one\rtwo\r",
		inUTF16(t, "one\r\n") + inUTF16(t, "two\r\n"),
	} {
		c, err := parse("--api-key-file "+savedFile(t, content), nil)
		if assert.NoError(t, err, content) {
			assert.Equal(t, []string{"one", "two"}, c.Server.APIKeys, content)
		}
	}
}

func TestPlainKeysStayAsTyped(t *testing.T) {
	keys := []string{
		"key", "YWJjZA==", "QUJDREU=", "//8AbCdEfGhIjKlMnOpQrS==", "-abc_d", "--abc", "user:password", "a//b", "it's", "pässwörd",
		"x9$k,Q;2", "a3B=x!9", `"x9$k`, "[x9$k]",
	}
	random := rand.NewChaCha8([32]byte{})
	for i := range 6000 {
		secret := make([]byte, 16+i%32)
		_, _ = random.Read(secret)
		keys = append(keys, []*base64.Encoding{base64.StdEncoding, base64.URLEncoding, base64.RawURLEncoding}[i%3].EncodeToString(secret))
	}
	c, err := parse("--api-key-file "+savedFile(t, strings.Join(keys, "\n")), nil)
	require.NoError(t, err)
	require.Equal(t, keys, c.Server.APIKeys)
}

func TestQuotesMakeAnyTextOneKey(t *testing.T) {
	for _, key := range []string{"a,b", "ann=b", "; a # b", "---", `a\`, "API keys", "correct horse battery staple"} {
		c, err := parse("--api-key-file "+savedFile(t, `"`+key+`"`), nil)
		require.NoError(t, err, key)
		assert.Equal(t, []string{key}, c.Server.APIKeys)
	}
}

func TestAnUnclearKeyLineIsRefusedUnprinted(t *testing.T) {
	for line, cause := range map[string]string{
		"s3cret,other":       "comma",
		"s3cret, other":      "comma",
		"s3cret,":            "comma",
		"s3cret;other":       "semicolon",
		"API_KEY=s3cret,b":   "comma",
		"ann=s3cret":         "NAME=key",
		"team_2 = s3cret!":   "NAME=key",
		"ann: s3cret":        "NAME=key",
		"HF_TOKEN=s3cret":    "NAME=key",
		"LLAMA_API_KEY=":     "no key",
		"API_KEY=":           "no key",
		"API_KEY= # s3cret":  "no key",
		"${s3cret}":          "not expanded",
		`API_KEY="$SECRET"`:  "not expanded",
		"ALICE=":             "no key",
		`""`:                 "no key",
		`"s3cret`:            "quote",
		`s3cret"`:            "quote",
		`"s3cret" Ann`:       "quote",
		`{"key":"s3cret"}`:   "quote",
		";s3cret":            "comment",
		"//s3cret":           "comment",
		"- s3cret":           "more than a key",
		"1. s3cret":          "more than a key",
		"--- s3cret ---":     "more than a key",
		"/* s3cret */":       "more than a key",
		"s3cret (Ann)":       "more than a key",
		"s3cret - Ann":       "more than a key",
		"s3cret\tAnn":        "more than a key",
		"Bearer s3cret":      "more than a key",
		"s3cret Ann":         "several words",
		"Team Alpha":         "several words",
		"keys:":              "heading",
		"API keys":           "heading",
		"```text":            "heading",
		"s3cret\u200b":       "invisible",
		"s\x003\x00":         "UTF-8",
		"s3cret\xe9":         "UTF-8",
		inUTF16(t, "s3cret"): "UTF-8",
	} {
		for _, first := range []string{"one\r\n", "\ufeffone\n"} {
			_, err := parse("--api-key-file "+savedFile(t, first+line+"\n"), nil)
			if assert.ErrorContains(t, err, "line 2: ", line) {
				assert.ErrorContains(t, err, cause, line)
				assert.NotContains(t, err.Error(), "s3cret")
			}
		}
	}
}

func TestAnUnexpandedVariableIsNoKey(t *testing.T) {
	for _, value := range []string{"$KEY", "${KEY}", "$(API_KEY)", "s3cret,$ANN_KEY"} {
		_, fromFlag := parse("--api-key "+value, nil)
		_, fromVariable := parse("", map[string]string{"LLAMA_API_KEY": value})
		for _, err := range []error{fromFlag, fromVariable} {
			require.ErrorIs(t, err, errUnexpanded, value)
			require.NotContains(t, err.Error(), "s3cret")
		}
	}
	c, err := parse("--api-key $x9k,a$KEY", nil)
	require.NoError(t, err)
	require.Equal(t, []string{"$x9k", "a$KEY"}, c.Server.APIKeys)
}
