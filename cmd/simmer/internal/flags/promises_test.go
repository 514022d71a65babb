package flags

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"simmer/internal/testkit"
)

func TestPromisedFlags(t *testing.T) {
	var lines []string
	for _, f := range builtFlags() {
		lines = append(lines, acceptedUses(f, func(string) bool { return true })...)
	}
	for _, f := range unbuiltFlags() {
		lines = append(lines, acceptedUses(f, func(value string) bool { return !isRefusal(f.set(defaultConfig(), value)) })...)
	}
	testkit.RequireKept(t, "flags.txt", lines)
}

// acceptedUses has a line for each way to give a flag. A variable's line names the flags that it stands for.
func acceptedUses(f flag, accepts func(value string) bool) (lines []string) {
	for _, name := range f.spellings() {
		switch negates := f.negatedBy(name); {
		case negates && accepts("off"):
			lines = append(lines, name+" (turns off)")
		case !negates && accepts("on"):
			// An argument that may be left out gives two lines.
			for _, rest := range [][]string{nil, {"value"}} {
				lines = append(lines, name+strings.Repeat(" VALUE", f.arguments(rest)))
			}
		}
	}
	for _, variable := range strings.Fields(f.variable) {
		for _, name := range []string{variable, strings.Replace(variable, "LLAMA_ARG_", "LLAMA_ARG_NO_", 1)} {
			s, isRead := f.readVariable(func(asked string) string { return map[string]string{name: "on"}[asked] })
			if !isRead || !accepts(s.given) {
				continue
			}
			for _, spelling := range slices.DeleteFunc(f.spellings(), f.negatedBy) {
				lines = append(lines, fmt.Sprintf("$%s for %s", name, spelling))
			}
		}
	}
	return lines
}
