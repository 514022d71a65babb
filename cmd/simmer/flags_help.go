package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

//go:generate go test -run TestTheFlagReferenceIsCurrent . -update

// printout returns what the flags ask to have printed in place of serving, or nil.
func (c *config) printout() func() error {
	switch {
	case c.help:
		return func() error { return printHelp(os.Stdout) }
	case c.version:
		return printVersion
	case c.listDevices:
		return printDevices
	case c.listCached:
		return printCachedModels
	case c.completion:
		return printCompletion
	}
	return nil
}

func printHelp(w io.Writer) error {
	help := usage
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
	_, err := io.WriteString(w, help+"\nllama-server's other flags are accepted with a notice, or refused: see docs/flags.md.\n")
	return err
}

// subcommandUsage finds a subcommand in the usage. The completions in deploy/ read --help likewise.
var subcommandUsage = regexp.MustCompile(`(?m)^  simmer ([a-z]+) `)

const bashCompletion = `_simmer() {
	local words
	case $COMP_CWORD:$3:$2 in
	*:*:-*) words='%s' ;;
	1:*) words='%s' ;;
	2:cache:*) words='%s' ;;
	2:connect:*) words='%s' ;;
	*) return ;;
	esac
	COMPREPLY=($(compgen -W "$words" -- "$2"))
}
complete -o default -F _simmer simmer
`

// printCompletion completes flags and subcommands, and leaves all else to bash's own completion of file names.
func printCompletion() error {
	var flags, subcommands []string
	for _, f := range builtFlags() {
		flags = append(flags, f.spellings()...)
	}
	for _, match := range subcommandUsage.FindAllStringSubmatch(usage, -1) {
		subcommands = append(subcommands, match[1])
	}
	_, err := fmt.Printf(bashCompletion, strings.Join(flags, " "), strings.Join(subcommands, " "), keyList(cacheActions), keyList(clients))
	return err
}

func keyList[V any](m map[string]V) string { return strings.Join(slices.Sorted(maps.Keys(m)), " ") }
