package bench

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"simmer/cmd/simmer/internal/api"
	"simmer/cmd/simmer/internal/flags"
)

// mostTargets is how many have a letter in the table.
const mostTargets = 26

// targetWords is a target as it was typed: a URL, a model or a program, and flags of its own.
type targetWords struct {
	what  string
	flags []string
}

func splitTargetWords(text string) (targetWords, error) {
	what, rest, hasFlags := strings.Cut(text, " -")
	if _, err := os.Stat(text); err == nil || !hasFlags {
		return targetWords{what: flags.ExpandHome(text)}, nil
	}
	flagArgs, err := shellquote.Split("-" + rest)
	if err != nil {
		return targetWords{}, fmt.Errorf("the flags of %s: %w", what, err)
	}
	return targetWords{flags.ExpandHome(strings.TrimSpace(what)), flagArgs}, nil
}

// isModel knows a model without the extension, such as a blob in a download cache, by its being no program.
func (t targetWords) isModel() bool {
	if api.IsAddress(t.what) || t.what == "simmer" {
		return false
	}
	stat, err := os.Stat(t.what)
	return flags.HasExtension(t.what, ".gguf") || err == nil && stat.Mode().IsRegular() && stat.Mode()&0o111 == 0
}

func isStarted(t targetSpec) bool { return t.Command != nil }

// resolveTargets turns the targets into URLs and commands. c is what the shared flags and the environment say.
func (l commandLine) resolveTargets(c *flags.Config) (targets []targetSpec, err error) {
	shared := slices.Concat(l.serverFlags...)
	namesModel := hasModelFlag(shared)
	typed := l.targets
	switch {
	case len(typed) == 0 && !c.NamesModel():
		return nil, errors.New("bench needs a GGUF file or a server's URL: simmer bench --help explains it")
	case len(typed) == 0:
		typed = []string{"simmer"}
	case len(typed) > mostTargets:
		return nil, fmt.Errorf("bench compares at most %d targets", mostTargets)
	}
	all := make([]targetWords, len(typed))
	for i, text := range typed {
		if all[i], err = splitTargetWords(text); err != nil {
			return nil, err
		}
	}
	firstModel := ""
	if i := slices.IndexFunc(all, targetWords.isModel); i >= 0 {
		if firstModel = all[i].what; namesModel {
			return nil, fmt.Errorf("%s and a flag both name a model: to compare two models, give both files as targets", firstModel)
		}
	}
	running := !slices.ContainsFunc(all, func(t targetWords) bool { return !api.IsAddress(t.what) })
	for _, words := range all {
		var t targetSpec
		keyFlags := [][]string{words.flags, shared}
		switch {
		case running:
			words.flags = slices.Concat(shared, words.flags)
			fallthrough
		case api.IsAddress(words.what):
			t, err = words.running()
		case firstModel == "" && !c.NamesModel() && !hasModelFlag(words.flags):
			if _, err = words.program(); err == nil {
				err = fmt.Errorf("%s needs a model: give a GGUF file as a target, or -m or -hf", words.what)
			}
		default:
			t, err = words.started(firstModel, shared)
		}
		if err != nil {
			return nil, err
		}
		if t.Key, err = firstKey(keyFlags); err != nil {
			return nil, err
		}
		// The environment's key is for this machine's server, and a URL may be anyone's.
		if isStarted(t) && len(c.Server.APIKeys) > 0 {
			t.Key = cmp.Or(t.Key, c.Server.APIKeys[0])
		}
		targets = append(targets, t)
	}
	return targets, nil
}

// firstKey returns the first API key that some lists of flags give, or "".
func firstKey(lists [][]string) (string, error) {
	for _, words := range lists {
		for _, name := range []string{"--api-key", "--api-key-file"} {
			value := flagValue(words, name)
			if value == "" {
				continue
			}
			c, err := flags.Parse([]string{name + "=" + value}, func(string) string { return "" })
			if err != nil {
				return "", err
			}
			if len(c.Server.APIKeys) > 0 {
				return c.Server.APIKeys[0], nil
			}
		}
	}
	return "", nil
}

// overrideModelVariables lets a model on the command line win, here and in the servers that are started.
func (l commandLine) overrideModelVariables() {
	typed := hasModelFlag(slices.Concat(l.serverFlags...)) || slices.ContainsFunc(l.targets, func(text string) bool {
		words, _ := splitTargetWords(text)
		return words.isModel() || !api.IsAddress(words.what) && hasModelFlag(words.flags)
	})
	if typed {
		for _, name := range []string{"LLAMA_ARG_MODEL", "LLAMA_ARG_MODEL_URL", "LLAMA_ARG_HF_REPO", "LLAMA_ARG_HF_FILE"} {
			_ = os.Unsetenv(name)
		}
	}
}

func (t targetWords) running() (targetSpec, error) {
	u, err := api.RootURL(t.what)
	if err != nil {
		return targetSpec{}, err
	}
	for _, word := range t.flags {
		if strings.HasPrefix(word, "-") && !hasFlag([]string{word}, "-m", "--api-key", "--api-key-file") {
			return targetSpec{}, fmt.Errorf("%s is running already, so %s cannot change it: a URL takes only --api-key and -m NAME", u.Redacted(), withoutSecrets([]string{word})[0])
		}
	}
	model := flagValue(t.flags, "-m")
	if stat, err := os.Stat(model); err == nil && stat.Mode().IsRegular() {
		return targetSpec{}, fmt.Errorf("to compare %s with a server, give the file as a target, without -m", model)
	}
	return targetSpec{Name: u.Redacted(), Shown: u.Redacted(), URL: u.String(), Model: model}, nil
}

func (t targetWords) program() (string, error) {
	if t.what == "simmer" || t.isModel() {
		return os.Executable()
	}
	program, err := exec.LookPath(t.what)
	if err != nil {
		return "", fmt.Errorf("%q is not a GGUF file, a server's URL or a program: %w", t.what, errors.Unwrap(err))
	}
	return program, nil
}

// started returns a target that runs on its own model, or else on the one given, if any.
func (t targetWords) started(model string, shared []string) (targetSpec, error) {
	program, err := t.program()
	if err != nil {
		return targetSpec{}, err
	}
	shown, flagArgs := t.what, slices.Concat(shared, t.flags)
	if t.isModel() {
		shown, model = "simmer", t.what
	}
	for _, name := range []string{"--host", "--port", "--api-prefix", "--cache-dir", "--ssl-key-file"} {
		if hasFlag(flagArgs, name) {
			return targetSpec{}, fmt.Errorf("leave %s out: bench gives each server a local address, and a cache folder in $TMPDIR", name)
		}
	}
	if model != "" && !hasModelFlag(t.flags) {
		if _, err := os.Stat(model); err != nil {
			return targetSpec{}, err
		}
		flagArgs = append([]string{"-m", model}, flagArgs...)
	}
	return targetSpec{
		Name:    strings.TrimSpace(filepath.Base(shown) + " " + shellquote.Join(withoutSecrets(t.flags)...)),
		Shown:   shellquote.Join(append([]string{shown}, withoutSecrets(flagArgs)...)...),
		Command: append([]string{program}, flagArgs...),
	}, nil
}

func hasFlag(words []string, names ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return flags.Spells(word, names...) })
}

func hasModelFlag(words []string) bool { return hasFlag(words, "-m", "-hf", "-mu") }

// flagValue returns the last value of a flag. A target's own flags are not parsed, since another program may have others.
func flagValue(words []string, name string) (value string) {
	for i, word := range words {
		if _, attached, has := strings.Cut(word, "="); has && flags.Spells(word, name) {
			value = attached
		} else if i+1 < len(words) && flags.Spells(word, name) {
			value = words[i+1]
		}
	}
	return value
}

func withoutSecrets(words []string) []string {
	words = slices.Clone(words)
	for i, word := range words {
		if name, _, attached := strings.Cut(word, "="); attached && flags.Spells(word, "--api-key", "--hf-token") {
			words[i] = name + "=hidden"
		} else if i+1 < len(words) && flags.Spells(word, "--api-key", "--hf-token") {
			words[i+1] = "hidden"
		}
	}
	return words
}
