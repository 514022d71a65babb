package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"simmer/cmd/simmer/internal/about"
	"simmer/cmd/simmer/internal/api"
	"simmer/cmd/simmer/internal/flags"
	"simmer/llama"
	"simmer/server"
)

const usage = `Usage:
  simmer doctor [URL]          rank what broke a running server's cache (default: --host and --port)
  simmer doctor FILE -m MODEL  the same for request bodies in a JSON or JSON Lines file; - is standard input
  simmer doctor T.jinja        tell whether a chat template renders old turns stably
  simmer doctor -m MODEL       the same for a model's own template

It takes those of the server's flags that bear on what it examines: --api-key for a server, and for the others
such as -hf, --chat-template-file, --chat-template-kwargs and, for requests, --stabilize.

A file has its requests oldest first, in any of the protocols. A log's record may keep one under body, request,
params or request_body. previous_response_id cannot be followed there, and no replies are generated or cached.

The exit status is 0 if the analysis ran, whatever it found.
`

// Run is simmer doctor.
func Run(ctx context.Context, args []string) error {
	return run(ctx, args, os.Getenv, os.Stdin, os.Stdout)
}

func run(ctx context.Context, args []string, getenv func(string) string, stdin io.Reader, out io.Writer) error {
	target, flagArgs, err := splitTarget(args)
	if err != nil {
		return err
	}
	c, err := flags.Parse(flagArgs, getenv)
	if err != nil {
		return err
	}
	// Only the command line chooses the form: a server's environment names its model too.
	typed, _ := flags.Parse(flagArgs, func(string) string { return "" })
	namesTemplate := typed != nil && (typed.NamesModel() || typed.Serving.ChatTemplate != "")
	if c.Log.Verbosity >= flags.DebugVerbosity {
		llama.SetLog(os.Stderr)
	}
	var uses []string
	var examine func() error
	switch {
	case c.Help:
		_, err := io.WriteString(out, usage)
		return err
	case c.Version:
		return about.PrintVersion()
	case target == "" && namesTemplate:
		uses, examine = templateFlags, func() error { return examineTemplate(ctx, c, out) }
	case target == "":
		uses, examine = serverFlags, func() error { return examineServer(ctx, c.Address(), c.Server.APIKeys, out) }
	case api.IsAddress(target) && namesTemplate:
		return errors.New("a running server uses its own model and template: give either its URL or those")
	case api.IsAddress(target):
		uses, examine = urlFlags, func() error { return examineServer(ctx, target, c.Server.APIKeys, out) }
	case flags.HasExtension(target, ".jinja", ".jinja2", ".j2"):
		if err := c.ReadChatTemplate(target); err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		uses, examine = templateFlags, func() error { return examineTemplate(ctx, c, out) }
	case flags.HasExtension(target, ".gguf"):
		return fmt.Errorf("a model goes after -m: simmer doctor [FILE] -m %s", target)
	default:
		uses, examine = fileFlags, func() error { return examineFile(ctx, c, target, stdin, out) }
	}
	if err := flags.RefuseUnused("this form of doctor", flagArgs, uses); err != nil {
		return err
	}
	return examine()
}

// examineServer reports on each key apart, since each has its own log.
func examineServer(ctx context.Context, address string, keys []string, out io.Writer) error {
	if len(keys) == 0 {
		keys = []string{""}
	}
	var tables []string
	for i, key := range keys {
		report, err := fetchReport(ctx, address, key)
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
		// Each admin's key gets the same table.
		if table := fetchUsage(ctx, address, key); !slices.Contains(tables, table) {
			tables = append(tables, table)
		}
	}
	_, err := io.WriteString(out, strings.Join(tables, ""))
	return err
}

func examineFile(ctx context.Context, c *flags.Config, name string, stdin io.Reader, out io.Writer) error {
	name, data, err := flags.ReadInput(name, stdin)
	if err != nil {
		return err
	}
	if c.ModelPath == "" && c.HubRepo == "" {
		return fmt.Errorf("%s: requests need a model's vocabulary, so give -m FILE or -hf REPO[:QUANT]; a template goes after --chat-template-file", name)
	}
	requests, err := ReadRequests(data)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	m, err := loadVocabulary(ctx, c)
	if err != nil {
		return err
	}
	defer m.Model.Close()
	report, err := replayRequests(ctx, m, requests)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	_, err = io.WriteString(out, report.String())
	return err
}

func examineTemplate(ctx context.Context, c *flags.Config, out io.Writer) error {
	templates := []chatTemplate{{Name: "The template", Source: c.Serving.ChatTemplate}}
	if c.Serving.ChatTemplate == "" {
		m, err := loadVocabulary(ctx, c)
		if err != nil {
			return err
		}
		defer m.Model.Close()
		templates = templatesOf(m.Model.Info())
	}
	for _, template := range templates {
		text, err := template.check(c.Serving.Variables())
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
func loadVocabulary(ctx context.Context, c *flags.Config) (m server.Model, err error) {
	m = c.Serving
	if m.Path, _, err = flags.FindModel(ctx, c); err != nil {
		return m, err
	}
	// Nothing is sampled, but the server checks the settings.
	m.Sampling = llama.DefaultSampling()
	m.Model, err = llama.Load(m.Path, llama.ModelOptions{VocabOnly: true})
	return m, err
}
