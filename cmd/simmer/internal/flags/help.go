package flags

import "strings"

// Help describes every flag that has an effect.
func Help() (help string) {
	for _, group := range flagGroups {
		help += "\n" + group.title + ":\n"
		for _, f := range group.flags {
			help += strings.TrimRight("  "+strings.Join(f.spellings(), ", ")+" "+f.value, " ") + "\n      " + f.help
			if f.variable != "" {
				help += " [" + f.variable + "]"
			}
			help += "\n"
		}
	}
	return help + "\nllama-server's other flags are accepted with a notice, or refused: see docs/flags.md.\n"
}

// Spellings returns every name of the flags that have an effect.
func Spellings() (names []string) {
	for _, f := range builtFlags() {
		names = append(names, f.spellings()...)
	}
	return names
}
