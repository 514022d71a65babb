package doctor

import (
	"fmt"
	"slices"
	"strings"

	"simmer/cmd/simmer/internal/flags"
)

// splitTarget takes out the one argument that is neither a flag nor a flag's value.
func splitTarget(args []string) (target string, flagArgs []string, err error) {
	operands, flagArgs := flags.SplitOperands(args)
	if len(operands) > 1 {
		return "", nil, fmt.Errorf("doctor takes one URL or file, not both %q and %q: a model goes after -m, and several files can be piped to -", operands[0], operands[1])
	}
	return strings.Join(operands, ""), flagArgs, nil
}

// The flags that each form of the command uses.
var (
	urlFlags      = []string{"--api-key", "--api-key-file"}
	serverFlags   = slices.Concat([]string{"--host", "--port"}, urlFlags)
	templateFlags = []string{
		"-m", "-hf", "--hf-file", "--hf-token", "--model-url", "--offline", "--verbose", "--verbosity",
		"--chat-template", "--chat-template-file", "--chat-template-kwargs", "--reasoning-preserve",
	}
	fileFlags = slices.Concat(templateFlags, []string{
		"--alias", "--jinja", "--prefill-assistant", "--skip-chat-parsing", "--spm-infill", "--reasoning", "--reasoning-format",
		"--reasoning-effort", "--reasoning-budget", "--stabilize", "--cache-prompt",
	})
)
