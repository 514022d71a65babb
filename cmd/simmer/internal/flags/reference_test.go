package flags

import (
	goflag "flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = goflag.Bool("update", false, "rewrite docs/flags.md")

// referenceFlag is one entry of llama-server's --help.
type referenceFlag struct {
	names    []string
	value    string
	variable string
}

var (
	helpEntry    = regexp.MustCompile(`(?m)^((?:-[\w.-]+, +)*--?[a-zA-Z][\w.-]*)(?: (\S+(?: \S+)*))?.*(?:\n(?: .*)?)*`)
	helpVariable = regexp.MustCompile(`\(env: (\w+)\)`)
)

func readReferenceFlags(t *testing.T) (flags []referenceFlag) {
	reference := os.Getenv("SIMMER_REFERENCE_SERVER")
	if reference == "" {
		t.Skip("this engine came without llama-server")
	}
	help, err := exec.Command(reference, "--help").Output()
	require.NoError(t, err)
	for _, entry := range helpEntry.FindAllStringSubmatch(string(help), -1) {
		f := referenceFlag{names: strings.Fields(strings.ReplaceAll(entry[1], ",", "")), value: entry[2]}
		if variable := helpVariable.FindStringSubmatch(entry[0]); variable != nil {
			f.variable = variable[1]
		}
		flags = append(flags, f)
	}
	return flags
}

func TestEveryFlagOfLlamaServerIsAccountedFor(t *testing.T) {
	flags, built := readReferenceFlags(t), 0
	require.GreaterOrEqual(t, len(flags), 267)
	for _, want := range flags {
		got, _ := findFlag(want.names[0])
		if !assert.Subset(t, got.spellings(), want.names) {
			continue
		}
		assert.Equal(t, want.value == "", got.value == "", "whether %v takes a value", want.names)
		if want.variable != "" {
			assert.Contains(t, strings.Fields(got.variable), want.variable)
		}
		if slices.ContainsFunc(builtFlags(), func(f flag) bool { return f.names == got.names }) {
			built++
		}
	}
	t.Logf("%d of %d flags are built", built, len(flags))
	require.GreaterOrEqual(t, 100*built, 75*len(flags))
}

const flagReferenceIntroduction = `# Flags

<!-- Generated from the flag table by "go generate ./cmd/simmer". -->

Flags and variables are spelled as in llama-server. [Move from llama-server](llama-server.md) says where they act otherwise.

- The command line wins over a variable. An empty variable counts as unset.
- A switch's variable is ~on~, ~true~, ~1~ or ~enabled~, or ~off~, ~false~, ~0~ or ~disabled~. If the switch has a ~--no-~ form,
  ~LLAMA_ARG_NO_X~ with any value turns it off, and wins over ~LLAMA_ARG_X~.
- Of a repeated flag the last holds, but lists add up. An item of a list may contain commas inside double quotes.
- Of a flag's several variables, the first that is set holds.
- ~--ctx_size=4096~ is the same as ~--ctx-size 4096~.
- A flag is never taken for another's value, so ~--api-key $UNSET --metrics~ is an error. To mean it as text, attach it: ~-r=--metrics~.
- An unknown variable that begins with ~LLAMA_~ or ~SIMMER_~ gets a warning. If it is about keys, such as ~SIMMER_API_KEY~, the server does not start.
- Files are UTF-8, or UTF-16 with a byte order mark.
`

func flagReference() string {
	prose := strings.NewReplacer("|", `\|`, "<", "&lt;", `\`, `\\`, "*", `\*`)
	code := func(words ...string) string {
		if len(words) == 0 {
			return ""
		}
		return "`" + strings.ReplaceAll(strings.Join(words, "`, `"), "|", `\|`) + "`"
	}
	page := strings.ReplaceAll(flagReferenceIntroduction, "~", "`")
	for _, group := range flagGroups {
		page += "\n## " + group.title + "\n\n| Flag | Meaning | Variable |\n|---|---|---|\n"
		for _, f := range group.flags {
			names := f.spellings()
			names[len(names)-1] = strings.TrimSpace(names[len(names)-1] + " " + f.value)
			page += fmt.Sprintf("| %s | %s | %s |\n", code(names...), prose.Replace(f.help), code(strings.Fields(f.variable)...))
		}
	}
	var ignored, refused string
	for _, group := range unbuilt {
		var names []string
		for _, f := range readUnbuilt(group.reason, group.lines) {
			names = append(names, f.spellings()...)
		}
		row := fmt.Sprintf("| %s | %s |\n", prose.Replace(group.reason.Error()), code(names...))
		if isRefusal(group.reason) {
			refused += row
		} else {
			ignored += row
		}
	}
	const header = "\n\n| Reason | Flags |\n|---|---|\n"
	return page + "\n## Accepted without effect\n\nEach of these, or its variable, logs a one-line notice." + header + ignored +
		"\n## Refused\n\nEach of these, or its variable, stops the server from starting. Their `--no-` forms are accepted." + header + refused
}

func TestTheFlagReferenceIsCurrent(t *testing.T) {
	const file = "../../../../docs/flags.md"
	if *update {
		require.NoError(t, os.WriteFile(file, []byte(flagReference()), 0o600))
	}
	page, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, flagReference(), string(page), "run go generate ./cmd/simmer")
}
