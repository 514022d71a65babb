package tests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestShellsCompleteFlagsAndSubcommands(t *testing.T) {
	t.Setenv("PATH", filepath.Dir(simmerBinary(t))+":"+os.Getenv("PATH"))
	t.Setenv("HOME", t.TempDir())
	// Each prints the choices for the word in $TYPED. zsh completes only on a terminal, so its compadd is replaced.
	for shell, script := range map[string]string{
		"bash": `eval "$(simmer --completion-bash)"; COMP_CWORD=1; _simmer simmer "$TYPED" simmer; echo "${COMPREPLY[@]}"`,
		"zsh":  `compadd() { print -l -- ${(M)${(P)2}:#$TYPED*} }; words=(simmer $TYPED) CURRENT=2; () { source deploy/completion.zsh }`,
		"fish": `source deploy/completion.fish; complete -C "simmer $TYPED"`,
	} {
		t.Run(shell, func(t *testing.T) {
			needProgram(t, shell)
			for typed, want := range map[string]string{"--ctx-s": "--ctx-size", "--n-gpu": "--n-gpu-layers", "-nkv": "-nkvo", "doct": "doctor"} {
				t.Setenv("TYPED", typed)
				require.Contains(t, strings.Fields(runIn(t, testkit.Path(t, "."), shell, "-c", script)), want)
			}
		})
	}
}

func TestBashCompletesTheWordAfterASubcommand(t *testing.T) {
	script := `eval "$("$0" --completion-bash)"; COMP_CWORD=2; for before in cache connect -m; do COMPREPLY=(); _simmer simmer cl $before; echo "${COMPREPLY[*]}"; done`
	require.Equal(t, "clear\nclaude\n\n", runIn(t, "", "bash", "-c", script, simmerBinary(t)))
}
