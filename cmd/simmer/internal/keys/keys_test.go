package keys

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"simmer/cmd/simmer/internal/flags"
)

type keysFile struct {
	*testing.T
	path string
}

func newFile(t *testing.T, text string) keysFile {
	f := keysFile{t, filepath.Join(t.TempDir(), "keys.ini")}
	if text != "" {
		require.NoError(t, os.WriteFile(f.path, []byte(text), 0o600))
	}
	return f
}

func (f keysFile) try(args ...string) (string, error) {
	var out strings.Builder
	err := run(args, func(name string) string { return map[string]string{"SIMMER_KEYS_FILE": f.path}[name] }, &out, io.Discard)
	return strings.TrimSpace(out.String()), err
}

func (f keysFile) must(args ...string) string {
	out, err := f.try(args...)
	require.NoError(f, err)
	return out
}

func (f keysFile) text() string {
	text, err := os.ReadFile(f.path)
	require.NoError(f, err)
	return string(text)
}

func (f keysFile) mode() fs.FileMode {
	info, err := os.Stat(f.path)
	require.NoError(f, err)
	return info.Mode()
}

func TestEditsKeepCommentsAndLineEnds(t *testing.T) {
	const before = "# The team\r\n[ann]  ; the boss\r\nKey=a\r\n\r\n[bob]\r\n; until May\r\nkey = b\r\n\r\n# Interns\r\n[cat]\r\n#key = c"
	f := newFile(t, before)
	key := f.must("add", "--weight=0.5", "Dan Ó", "--admin", "--max-requests", "2", "--models", "x,y")
	require.Regexp(t, `^sk-\w{26}$`, key)
	require.Equal(t, before+"\r\n\r\n[Dan Ó]\r\nkey = "+key+"\r\nadmin = true\r\nweight = 0.5\r\nmax-requests = 2\r\nmodels = x,y\r\n", f.text())
	require.Equal(t, `NAME   ROLE     WEIGHT  MAX-REQUESTS  MODELS
ann    user     1       any           all
bob    user     1       any           all
cat    revoked  1       any           all
Dan Ó  admin    0.5     2             x, y`, f.must("list"))

	f.must("remove", "dan ó")
	require.Equal(t, before+"\r\n", f.text())
	f.must("remove", "bob")
	require.Equal(t, "# The team\r\n[ann]  ; the boss\r\nKey=a\r\n\r\n; until May\r\n\r\n# Interns\r\n[cat]\r\n#key = c\r\n", f.text())
}

func TestAKeyInUseIsKeptAsItIs(t *testing.T) {
	for _, key := range []string{"plain", "YWJjZA==", `a "b" \ ; #c,d`, "#a"} {
		f := newFile(t, "")
		require.Equal(t, key, f.must("add", "ann", "--key", key))
		c, err := flags.Parse([]string{"--keys", f.path}, func(string) string { return "" })
		require.NoError(t, err)
		require.Equal(t, key, c.Server.People[0].Key)
	}
}

func TestTheFileIsPrivateAndItsLinkStays(t *testing.T) {
	f := newFile(t, "")
	f.must("add", "ann")
	require.Equal(t, fs.FileMode(0o600), f.mode())
	link := newFile(t, "")
	require.NoError(t, os.Symlink(f.path, link.path))
	for before, after := range map[fs.FileMode]fs.FileMode{0o644: 0o600, 0o640: 0o640} {
		require.NoError(t, os.Chmod(f.path, before))
		require.Contains(t, link.must("add", fmt.Sprint(int(before))), "sk-")
		require.Equal(t, after, f.mode())
	}
	require.Equal(t, 3, strings.Count(f.text(), "key = "))
}

func TestEditsAtOnceAreAllKept(t *testing.T) {
	f := newFile(t, "")
	var edits sync.WaitGroup
	for i := range 8 {
		edits.Go(func() {
			_, err := f.try("add", fmt.Sprint("person", i))
			assert.NoError(t, err)
		})
	}
	edits.Wait()
	require.Equal(t, 8, strings.Count(f.text(), "key = "))
}

func TestABadCommandLeavesTheFile(t *testing.T) {
	const before = "[ann]\nkey = s3cret\n"
	f := newFile(t, before)
	for cause, args := range map[string][]string{
		"usage:":                    {"add"},
		"is there already":          {"add", "Ann"},
		"a name has":                {"add", "bob]\nadmin = true\n[cat"},
		"--models has a line break": {"add", "bob", "--models", "a\nadmin = true"},
		"--models needs a value":    {"add", "bob", "--models", "--admin"},
		"--models has no value":     {"add", "bob", "--models", ""},
		"--key has no value":        {"add", "bob", "--key", ""},
		"--weight must be":          {"add", "bob", "--weight", "heavy"},
		"the same key as ann":       {"add", "bob", "--key", "s3cret"},
		"not defined: -amdin":       {"add", "bob", "--amdin"},
		"name the file":             {"add", "bob", "--keys", ""},
		"no one is named":           {"remove", "bob"},
		"has the last key":          {"remove", "ann"},
		"does not use --admin":      {"list", "--admin"},
	} {
		out, err := f.try(args...)
		require.ErrorContains(t, err, cause)
		require.NotContains(t, err.Error(), "s3cret")
		require.Equal(t, []string{"", before}, []string{out, f.text()})
	}
	_, err := newFile(t, "[ann]\ns3cret\n").try("add", "bob")
	require.ErrorContains(t, err, "is left as it is: line 2")
}
