package flags

import (
	"fmt"
	"slices"
	"strings"
)

// SplitOperands parts the flags, with their values, from the other arguments.
func SplitOperands(args []string) (operands, flags []string) {
	for i := 0; i < len(args); i++ {
		f, known := findFlag(args[i])
		switch arg := args[i]; {
		case known:
			last := min(i+f.arguments(args[i+1:]), len(args)-1)
			flags, i = append(flags, args[i:last+1]...), last
		case arg != "-" && strings.HasPrefix(arg, "-"):
			flags = append(flags, arg)
		default:
			operands = append(operands, arg)
		}
	}
	return operands, flags
}

// RefuseUnused returns an error that names the first flag that the command would ignore. uses has one spelling of each other flag.
func RefuseUnused(command string, flags, uses []string) error {
	typed, err := readArguments(flags)
	if err != nil {
		return err
	}
	for _, s := range typed {
		if !Spells(s.source, uses...) && !Spells(s.source, "--help") {
			return fmt.Errorf("%s does not use %s: it takes %s", command, s.source, strings.Join(uses, ", "))
		}
	}
	return nil
}

// ParseSubcommand is Parse for a command that uses only some flags, and of the environment only some variables.
// It refuses an empty value, which an unset shell variable gives, since the command would go on as without the flag.
func ParseSubcommand(command string, flags, uses []string, getenv func(string) string, variables ...string) (*Config, error) {
	if err := RefuseUnused(command, flags, uses); err != nil {
		return nil, err
	}
	typed, _ := readArguments(flags)
	for _, s := range typed {
		if len(splitList(s.given)) == 0 {
			return nil, fmt.Errorf("%s is empty: give it a value, or leave it out", s.source)
		}
	}
	return Parse(flags, func(name string) string {
		if slices.Contains(variables, name) {
			return getenv(name)
		}
		return ""
	})
}

// Spells reports whether a word is any spelling of one of the flags.
func Spells(word string, names ...string) bool {
	spelling, _, _ := strings.Cut(word, "=")
	f, known := findFlag(spelling)
	return known && slices.ContainsFunc(names, func(name string) bool { return slices.Contains(f.spellings(), name) })
}

// CountValues returns how many arguments a flag takes, when rest follows it.
func CountValues(name string, rest []string) (n int, known bool) {
	f, known := findFlag(name)
	return f.arguments(rest), known
}

// CheckSyntax finds unknown flags and missing values, without applying any flag.
func CheckSyntax(flags []string) error {
	_, err := readArguments(flags)
	return err
}
