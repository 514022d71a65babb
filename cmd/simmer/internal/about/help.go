package about

import (
	"fmt"
	"regexp"
	"strings"

	"simmer/cmd/simmer/internal/cache"
	"simmer/cmd/simmer/internal/connect"
	"simmer/cmd/simmer/internal/flags"
	"simmer/cmd/simmer/internal/keys"
)

const usage = `Usage:
  simmer -m FILE [flags]           serve a model
  simmer -hf REPO[:QUANT] [flags]  download a model from Hugging Face and serve it
  simmer pull REPO[:QUANT]         download a model and print its path
  simmer cache ACTION              list, verify, clear or trim the disk cache (takes --cache-dir)
  simmer connect CLIENT [URL]      print, or --write, the configuration of pi, opencode, codex or claude
  simmer doctor [URL|FILE]         rank what breaks the cache, or check a template (takes -m)
  simmer keys ACTION               add, remove or list the people who have a key (takes --keys)
  simmer bench TARGET...           measure a GGUF file or a server, or compare them
`

func printHelp() error {
	_, err := fmt.Print(usage + flags.Help())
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
	2:keys:*) words='%s' ;;
	*) return ;;
	esac
	COMPREPLY=($(compgen -W "$words" -- "$2"))
}
complete -o default -F _simmer simmer
`

// printCompletion completes flags and subcommands, and leaves all else to bash's own completion of file names.
func printCompletion() error {
	var subcommands []string
	for _, match := range subcommandUsage.FindAllStringSubmatch(usage, -1) {
		subcommands = append(subcommands, match[1])
	}
	_, err := fmt.Printf(bashCompletion, strings.Join(flags.Spellings(), " "), strings.Join(subcommands, " "),
		strings.Join(cache.Actions(), " "), strings.Join(connect.Clients(), " "), strings.Join(keys.Actions(), " "))
	return err
}
