package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	checkup "simmer/cmd/simmer/internal/doctor"
	"simmer/llama"
	"simmer/server"
)

const doctorUsage = `Usage:
  simmer doctor [URL]          rank what broke a running server's cache (default: --host and --port)
  simmer doctor FILE -m MODEL  the same for request bodies in a JSON or JSON Lines file; - is standard input
  simmer doctor T.jinja        tell whether a chat template renders old turns stably
  simmer doctor -m MODEL       the same for a model's own template

It takes the server's flags, such as --api-key, -hf, --chat-template-file, --chat-template-kwargs and --stabilize.
`

func doctor(ctx context.Context, args []string) error {
	return runDoctor(ctx, args, os.Getenv, os.Stdin, os.Stdout)
}

func runDoctor(ctx context.Context, args []string, getenv func(string) string, stdin io.Reader, out io.Writer) error {
	target, flags, err := splitTarget(args)
	if err != nil {
		return err
	}
	c, err := parseFlags(flags, getenv)
	if err != nil {
		return err
	}
	// Only the command line chooses the form: a server's environment names its model too.
	typed, _ := parseFlags(flags, func(string) string { return "" })
	namesTemplate := typed != nil && (typed.namesModel() || typed.serving.ChatTemplate != "")
	if c.log.verbosity >= debugVerbosity {
		llama.SetLog(os.Stderr)
	}
	switch {
	case c.help:
		_, err := io.WriteString(out, doctorUsage)
		return err
	case c.version:
		return printVersion()
	case target == "" && namesTemplate:
		return examineTemplate(ctx, c, out)
	case target == "":
		return examineServer(ctx, c.address(), c.server.APIKeys, out)
	case isAddress(target) && namesTemplate:
		return errors.New("a running server uses its own model and template: give either its URL or those")
	case isAddress(target):
		return examineServer(ctx, target, c.server.APIKeys, out)
	case hasExtension(target, ".jinja", ".jinja2", ".j2"):
		if err := fileText(func(c *config) *string { return &c.serving.ChatTemplate })(c, target); err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		return examineTemplate(ctx, c, out)
	case hasExtension(target, ".gguf"):
		return fmt.Errorf("a model goes after -m: simmer doctor [FILE] -m %s", target)
	default:
		return examineFile(ctx, c, target, stdin, out)
	}
}

// examineServer reports on each key apart, since each has its own log.
func examineServer(ctx context.Context, address string, keys []string, out io.Writer) error {
	if len(keys) == 0 {
		keys = []string{""}
	}
	for i, key := range keys {
		report, err := checkup.Fetch(ctx, address, key)
		if err != nil {
			return err
		}
		text := report.String()
		if len(keys) > 1 {
			text = fmt.Sprintf("API key %d of %d: %s\n", i+1, len(keys), text)
		}
		if _, err := io.WriteString(out, text); err != nil {
			return err
		}
	}
	return nil
}

func examineFile(ctx context.Context, c *config, name string, stdin io.Reader, out io.Writer) error {
	name, data, err := readInput(name, stdin)
	if err != nil {
		return err
	}
	if c.modelPath == "" && c.hubRepo == "" {
		return fmt.Errorf("%s: requests need a model's vocabulary, so give -m FILE or -hf REPO[:QUANT]; a template goes after --chat-template-file", name)
	}
	requests, err := checkup.ReadRequests(data)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	m, err := loadVocabulary(ctx, c)
	if err != nil {
		return err
	}
	defer m.Model.Close()
	report, err := checkup.Replay(ctx, m, requests)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	_, err = io.WriteString(out, report.String())
	return err
}

// readInput reads a file, or standard input for -, and returns what to call it.
func readInput(path string, stdin io.Reader) (name string, data []byte, err error) {
	if path == "-" {
		data, err = io.ReadAll(stdin)
		return "standard input", data, err
	}
	data, err = os.ReadFile(expandHome(path))
	return path, data, err
}

func examineTemplate(ctx context.Context, c *config, out io.Writer) error {
	templates := []checkup.Template{{Name: "The template", Source: c.serving.ChatTemplate}}
	if c.serving.ChatTemplate == "" {
		m, err := loadVocabulary(ctx, c)
		if err != nil {
			return err
		}
		defer m.Model.Close()
		templates = checkup.TemplatesOf(m.Model.Info())
	}
	for _, template := range templates {
		text, err := template.Check(c.serving.Variables())
		if err != nil {
			return err
		}
		if _, err := io.WriteString(out, text); err != nil {
			return err
		}
	}
	return nil
}

// loadVocabulary returns the model that the flags would serve, without its weights.
func loadVocabulary(ctx context.Context, c *config) (m server.Model, err error) {
	m = c.serving
	if m.Path, _, err = findModel(ctx, c); err != nil {
		return m, err
	}
	// Nothing is sampled, but the server checks the settings.
	m.Sampling = llama.DefaultSampling()
	m.Model, err = llama.Load(m.Path, llama.ModelOptions{VocabOnly: true})
	return m, err
}
