package flags

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Flag libraries take -hf for -h -f, or print -ctx-size for --ctx-size, so llama-server's syntax is parsed here.

type flagGroup struct {
	title string
	flags []flag
}

type flag struct {
	// names are separated by spaces. Those after a | turn a switch off.
	names string
	// value names the argument in the help. It is empty for a switch, and in brackets if it may be left out.
	// Each word of it is one argument; the setter gets them joined by a space.
	value string
	// variable may be several names, separated by spaces. The first that is set holds.
	variable string
	help     string
	set      setter
}

func (f flag) spellings() []string { return strings.Fields(strings.ReplaceAll(f.names, "|", "")) }

func (f flag) negatable() bool { return strings.Contains(f.names, "|") }

func (f flag) negatedBy(name string) bool {
	_, negations, _ := strings.Cut(f.names, "|")
	return slices.Contains(strings.Fields(negations), Dashed(name))
}

// arguments is how many the flag takes, when rest follows it.
func (f flag) arguments(rest []string) int {
	if strings.HasPrefix(f.value, "[") && strings.HasSuffix(f.value, "]") &&
		(len(rest) == 0 || strings.HasPrefix(rest[0], "-") && rest[0] != "-1") {
		return 0
	}
	return len(strings.Fields(f.value))
}

func Dashed(name string) string { return strings.ReplaceAll(name, "_", "-") }

func builtFlags() []flag {
	var flags []flag
	for _, group := range flagGroups {
		flags = append(flags, group.flags...)
	}
	return flags
}

func allFlags() []flag { return append(builtFlags(), unbuiltFlags()...) }

func findFlag(name string) (flag, bool) {
	for _, f := range allFlags() {
		if slices.Contains(f.spellings(), Dashed(name)) {
			return f, true
		}
	}
	return flag{}, false
}

// A setting is one use of a flag. Its source is the name or the variable as the user wrote it.
type setting struct {
	flag
	source, given string
}

// Parse reads the command line, and the environment variables of the flags that are not on it.
func Parse(args []string, getenv func(string) string) (*Config, error) {
	return parseInto(defaultConfig(), args, getenv)
}

func parseInto(c *Config, args []string, getenv func(string) string) (*Config, error) {
	typed, err := readArguments(args)
	if err != nil {
		return nil, err
	}
	var settings []setting
	for _, f := range allFlags() {
		inherited, isSet := f.readVariable(getenv)
		i := slices.IndexFunc(typed, func(s setting) bool { return s.names == f.names })
		switch {
		case isSet && i >= 0:
			c.Notices = append(c.Notices, inherited.source+" has no effect: "+typed[i].source+" is on the command line")
		case isSet:
			settings = append(settings, inherited)
		}
	}
	for _, s := range append(settings, typed...) {
		if err := s.apply(c); err != nil {
			return nil, err
		}
	}
	if c.loading.mlock && c.loading.directIO {
		c.Notices = append(c.Notices, "--mlock has no effect: no load mode has both it and --direct-io")
	}
	return c, c.finish()
}

func (s setting) apply(c *Config) error {
	err := s.set(c, s.given)
	if reason, isNotice := errors.AsType[notice](err); isNotice {
		c.Notices = append(c.Notices, s.source+" has no effect: "+string(reason))
		return nil
	}
	if isRefusal(err) {
		return fmt.Errorf("%s is not supported: %w", s.source, err)
	}
	if err != nil && s.names == "--api-key" {
		return fmt.Errorf("%s: %w", s.source, err)
	}
	if err != nil {
		return fmt.Errorf("%s %q: %w", s.source, urlSecret.ReplaceAllString(s.given, "://…@"), err)
	}
	return nil
}

// urlSecret matches the name and password in a URL, which must stay out of logs.
var urlSecret = regexp.MustCompile(`://.*@`)

func readArguments(args []string) ([]setting, error) {
	var settings []setting
	for len(args) > 0 {
		name, value, attached := strings.Cut(args[0], "=")
		args = args[1:]
		f, known := findFlag(name)
		switch n := f.arguments(args); {
		case !known:
			return nil, unknownFlag(name)
		case attached && f.value != "":
		case n == 0:
			on, err := parseSwitch(cmp.Or(value, "on"))
			if err != nil {
				return nil, fmt.Errorf("%s %q: %w", name, value, err)
			}
			if !on && !f.negatable() {
				continue
			}
			value = map[bool]string{true: "on", false: "off"}[on != f.negatedBy(name)]
		case n > len(args):
			return nil, fmt.Errorf("%s needs a value: %s", name, f.value)
		case slices.ContainsFunc(args[:n], IsFlag):
			return nil, MissingValue(name, args[slices.IndexFunc(args, IsFlag)])
		default:
			value, args = strings.Join(args[:n], " "), args[n:]
		}
		settings = append(settings, setting{f, name, value})
		args = append(presetArguments(f.names), args...)
	}
	return settings, nil
}

// IsFlag is false of a negative number, and of other text that merely begins with a dash.
func IsFlag(arg string) bool { return namesOf(arg) != "" }

// MissingValue is the error for a flag that is followed by another, as when a shell variable between them is empty.
func MissingValue(name, next string) error {
	next, _, _ = strings.Cut(next, "=")
	return fmt.Errorf("%s needs a value, but %s is a flag: if it is meant as the value, write %s=%s", name, next, name, next)
}

// negatingVariable returns LLAMA_ARG_NO_X for LLAMA_ARG_X, or "" if the flag has no such variable.
func (f flag) negatingVariable(variable string) string {
	if rest, ok := strings.CutPrefix(variable, "LLAMA_ARG_"); ok && f.negatable() {
		return "LLAMA_ARG_NO_" + rest
	}
	return ""
}

// readVariable follows llama-server: LLAMA_ARG_NO_X, whatever its value, turns off a switch that has a negation,
// and a switch that has none ignores a variable that says off.
func (f flag) readVariable(getenv func(string) string) (setting, bool) {
	for _, variable := range strings.Fields(f.variable) {
		if negation := f.negatingVariable(variable); negation != "" && getenv(negation) != "" {
			return setting{f, negation, "off"}, true
		}
		value := getenv(variable)
		on, err := parseSwitch(value)
		if value != "" && (f.value != "" || f.negatable() || on || err != nil) {
			return setting{f, variable, value}, true
		}
	}
	return setting{}, false
}

func unknownFlag(name string) error {
	// A web page or a word processor turns hyphens into dashes.
	plain := strings.ToLower(strings.NewReplacer("–", "-", "—", "-", "‑", "-", "_", "-").Replace(name))
	if !strings.HasPrefix(plain, "-") {
		return fmt.Errorf("unexpected argument %q: a model goes after -m, and --help lists the flags", name)
	}
	if nearest := nearestSpelling(plain); nearest != "" {
		return fmt.Errorf("unknown flag %s: did you mean %s?", name, nearest)
	}
	return fmt.Errorf("unknown flag %s: --help lists the flags", name)
}

func nearestSpelling(name string) string {
	var spellings []string
	for _, f := range allFlags() {
		spellings = append(spellings, f.spellings()...)
	}
	return nearestName(name, spellings, func(name string) string { return strings.TrimLeft(name, "-") })
}

// nearestName compares the stems of names, and returns "" if none is near. The start of a long name counts as nearly right.
func nearestName(name string, candidates []string, stem func(string) string) (nearest string) {
	typed := stem(name)
	least := len(typed)/3 + 1
	for _, candidate := range candidates {
		known := stem(candidate)
		distance := levenshtein.ComputeDistance(typed, known)
		if len(typed) >= 3 && strings.HasPrefix(known, typed) {
			distance = min(distance, 1)
		}
		if distance < least {
			nearest, least = candidate, distance
		}
	}
	return nearest
}

// namesOf returns all spellings of an argument's flag, or "" if it is none.
func namesOf(arg string) string {
	name, _, _ := strings.Cut(arg, "=")
	f, _ := findFlag(name)
	return f.names
}
