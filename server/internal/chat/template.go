package chat

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"simmer/internal/bounded"
	"simmer/llama"
	"simmer/server/internal/fault"
	"simmer/server/internal/output"
)

// chatML serves models that have no template, as in llama-server.
const chatML = `{% for message in messages %}{{ '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}{% endfor %}` +
	`{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}`

// Template makes prompts for one model. It is safe for concurrent use.
type Template struct {
	source    string
	defaults  jsontext.Value
	program   *program
	format    *output.Format
	abilities abilities
	efforts   efforts
	vocab     *llama.Vocab
	bos, eos  string
	tokenizer *tokenizer
	// openers are the token runs that begin a message.
	openers [][]llama.Token
	roles   roleOpeners
	now     func() time.Time
	dates   *bounded.LRU[[sha256.Size]byte, time.Time]
}

// NewTemplate compiles a Jinja template, or the name of a built-in format. An empty source stands for ChatML.
// defaults is a JSON object of variables for every conversation, or empty. Without a vocabulary it only renders text.
func NewTemplate(source string, defaults jsontext.Value, vocab *llama.Vocab) (*Template, error) {
	source = resolveName(source)
	if value := jsontext.Value(source); value.IsValid() && value.Kind() == '{' {
		return nil, errors.New("the chat template is JSON, not Jinja: give only the text of its chat_template field")
	}
	if !strings.Contains(source, "{{") {
		return nil, fmt.Errorf("the chat template %.40q is neither Jinja nor a known name (%s)", source, strings.Join(llama.ChatFormats(), ", "))
	}
	program, err := compile(source)
	if err != nil {
		return nil, fmt.Errorf("the chat template does not compile: %w", err)
	}
	t := &Template{
		source: source, defaults: defaults, program: program,
		vocab: vocab, tokenizer: &tokenizer{}, now: time.Now,
	}
	if vocab != nil {
		t.tokenizer, t.bos, t.eos = newTokenizer(vocab), vocab.Piece(vocab.BOS()), vocab.Piece(vocab.EOS())
	}
	if err := t.addVariables(variables{}, defaults); err != nil {
		return nil, fmt.Errorf("the chat template's variables %w", err)
	}
	t.dates = bounded.NewLRU(maxDatesBytes, func([sha256.Size]byte, time.Time) int { return 0 })
	t.abilities = t.findAbilities()
	t.learnFormat()
	t.efforts = t.findEfforts()
	if vocab != nil {
		boundaries := t.boundaries()
		t.openers, t.roles = t.findOpeners(boundaries), t.findRoleOpeners(boundaries)
	}
	return t, nil
}

// Source returns the Jinja text.
func (t *Template) Source() string { return t.source }

// Setting stands for the template together with the options that a conversation gives it. It is a hash, since those may be megabytes.
func (t *Template) Setting(c Conversation) string {
	vars, _ := t.variables(Conversation{Thinking: c.Thinking, Effort: c.Effort, Variables: c.Variables}, t.abilities)
	setting := sha256.New()
	_, _ = fmt.Fprintf(setting, "%d %s", len(t.source), t.source)
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		if strings.Contains(t.source, name) {
			_, _ = fmt.Fprintf(setting, " %s=%x", name, sha256.Sum256([]byte(vars[name].String())))
		}
	}
	return hex.EncodeToString(setting.Sum(nil))
}

// Bytes is the memory of what the template remembers of conversations.
func (t *Template) Bytes() int { return t.tokenizer.runs.tokens.Bytes() + t.dates.Bytes() }

// Format returns how the model writes reasoning and calls.
func (t *Template) Format() *output.Format { return t.format }

// Callable returns the tools that the next turn may call, and whether it may call several.
func (t *Template) Callable(c Conversation) (tools []output.Tool, parallel bool) {
	if c.ToolMode == ToolsNone {
		return nil, false
	}
	tools = slices.DeleteFunc(toolsOf(c.Tools), func(tool output.Tool) bool {
		return len(c.AllowedTools) > 0 && !slices.Contains(c.AllowedTools, tool.Name)
	})
	return tools, !c.OneCall && t.abilities.parallelCalls
}

// Prompt is a conversation as the model sees it.
type Prompt struct {
	Tokens []llama.Token
	// Marks are the positions at which messages begin. The last is where the generation prompt does.
	Marks []int
	// Tail is the end of the prompt's text, which tells whether reasoning is open.
	Tail string
	// Images are in order. Their tokens are among Tokens.
	Images []llama.PlacedImage
}

const tailBytes = 256

// Text renders a conversation. As in llama-server, it leaves out a BOS that tokenizing adds.
func (t *Template) Text(namespace string, c Conversation) (string, error) {
	rendered, err := t.render(namespace, c)
	if t.vocab.AddsBOS() {
		rendered = strings.TrimPrefix(rendered, t.bos)
	}
	return Readable(rendered), err
}

// Prompt renders and tokenizes a conversation for the tenant of a namespace.
func (t *Template) Prompt(namespace string, c Conversation) (Prompt, error) {
	rendered, err := t.render(namespace, c)
	if err != nil {
		return Prompt{}, err
	}
	return t.promptOf(namespace, c, rendered)
}

// render returns the prompt's text, with guards in it.
func (t *Template) render(namespace string, c Conversation) (string, error) {
	return t.adaptAndExecute(c, t.date(namespace, c))
}

// execute renders a conversation as it is.
func (t *Template) execute(c Conversation, a abilities, now time.Time) (string, error) {
	vars, err := t.variables(c, a)
	if err != nil {
		return "", err
	}
	addDates(vars, now)
	// Some templates look through all later messages for each one.
	n := int64(len(c.Messages))
	text, err := t.program.render(vars, now, 2*n*n)
	if words, refused := errors.AsType[refusal](err); refused {
		return "", fault.Invalid("the chat template refuses this conversation: %s", Readable(string(words)))
	}
	if err != nil {
		return "", fault.Invalid("the chat template failed on this conversation: %s", Readable(err.Error()))
	}
	return text, nil
}
