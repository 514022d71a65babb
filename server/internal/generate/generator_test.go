package generate

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/server/internal/loaded"
	"simmer/server/internal/output"
	"simmer/slots"
)

// Only what grows with a reply may allocate, and that ever more seldom.
const warmTokens, countedTokens, mostAllocations = 200, 400, 40

func startRunner(t *testing.T) (*Runner, *slots.Scheduler) {
	model, err := llama.Load(testkit.Model(t, "dense"), llama.ModelOptions{})
	require.NoError(t, err)
	t.Cleanup(model.Close)
	pool, err := model.NewContext(llama.ContextOptions{Size: 4096, Threads: 1})
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	scheduler, err := slots.Start(pool, slots.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, scheduler.Close(context.Background())) })
	return &Runner{Model: &loaded.Model{Vocab: model.Vocab(), Shape: scheduler.Shape()}, Scheduler: scheduler}, scheduler
}

// counted reads a generator's events, and counts the allocations of the whole process once it is warm.
type counted struct {
	*generator
	before, after runtime.MemStats
	// kind is that of the last part of a chat reply.
	kind output.Kind
}

func newCounted(t *testing.T, runner *Runner, p Params, reader *replyReader) *counted {
	p.MaxTokens = warmTokens + countedTokens + 1
	g, err := runner.newGenerator(chat.Prompt{Tokens: []llama.Token{300, 301}}, p, reader)
	require.NoError(t, err)
	t.Cleanup(g.sampler.Close)
	g.task = &Task{}
	return &counted{generator: g}
}

func (c *counted) Next(logits []float32) (llama.Token, bool, error) {
	switch c.generated {
	case warmTokens:
		runtime.ReadMemStats(&c.before)
	case warmTokens + countedTokens:
		runtime.ReadMemStats(&c.after)
	}
	for _, event := range c.events.take() {
		for _, part := range event.parts {
			c.kind = part.Kind
		}
	}
	return c.generator.Next(logits)
}

func (c *counted) requireFewAllocations(t *testing.T) {
	require.NotZero(t, c.after.Mallocs, "the reply ended after %d tokens", c.generated)
	allocations := int(c.after.Mallocs - c.before.Mallocs)
	t.Logf("%d allocations in %d tokens", allocations, countedTokens)
	require.LessOrEqual(t, allocations, mostAllocations)
}

func TestAStepAllocatesNothing(t *testing.T) {
	runner, scheduler := startRunner(t)
	p := Params{Sampling: llama.DefaultSampling()}
	// Random weights would write broken characters, whose repair allocates.
	p.Seed, p.Grammar, p.IgnoreEOS = 1, `root ::= [a-z ]+`, true
	c := newCounted(t, runner, p, nil)
	_, err := scheduler.Run(t.Context(), slots.Request{Prompt: c.prompt.Tokens}, c)
	require.NoError(t, err)
	c.requireFewAllocations(t)
}

func TestATokenAllocatesNothing(t *testing.T) {
	const line = "    print(\"the file\", 世界) # <b> \\ end\n"
	tools := []output.Tool{{Name: "write", Parameters: jsontext.Value(`{"type":"object","properties":{"text":{"type":"string"}}}`)}}
	const (
		inJSON = "{{ call.function | tojson }}\n"
		inXML  = "<function={{ call.function.name }}>\n{% for k, v in call.function.arguments.items() %}<parameter={{ k }}>\n" +
			"{{ v if v is string else v | tojson }}\n</parameter>\n{% endfor %}</function>\n"
	)
	runner, _ := startRunner(t)
	for name, c := range map[string]struct {
		// template is how the chat template writes a call. It is empty for a plain completion.
		template, opening, line string
		kind                    output.Kind
		change                  func(*Params)
	}{
		"stop strings":  {change: func(p *Params) { p.Stop = []string{"the end", "\n\n"} }},
		"top-p":         {change: func(p *Params) { p.TopK = 0 }},
		"penalties":     {change: func(p *Params) { p.RepeatPenalty, p.DryMultiplier, p.DryBase, p.IgnoreEOS = 1.1, 0.5, 1, true }},
		"logprobs":      {change: func(p *Params) { p.Logprobs, p.TopLogprobs = true, 5 }},
		"post-sampling": {change: func(p *Params) { p.Logprobs, p.TopLogprobs, p.PostSampling = true, 5, true }},
		"text":          {template: inJSON, kind: output.Text},
		"reasoning":     {template: inJSON, opening: "<think>\n", kind: output.Reasoning},
		"a call in JSON": {
			template: inJSON, kind: output.CallArguments,
			opening: "<tool_call>\n" + `{"name": "write", "arguments": {"text": "`, line: `    print(\"the file\", 世界)\n`,
		},
		"a call in XML": {
			template: inXML, kind: output.CallArguments,
			opening: "<tool_call>\n<function=write>\n<parameter=text>\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := Params{Sampling: llama.DefaultSampling(), ReasoningBudget: -1}
			var reader *replyReader
			if c.template != "" {
				template, err := chat.NewTemplate("{% for m in messages %}<|im_start|>{{ m.role + '\n' + m.content }}{% for call in m.tool_calls or [] %}<tool_call>\n"+
					c.template+"</tool_call>{% endfor %}<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}", nil, runner.Vocab)
				require.NoError(t, err)
				format, options := template.Format(), output.Options{Tools: tools}
				require.True(t, format.Origin().Learned, format.Origin().Summary)
				p.Grammar, err = format.Grammar(output.Constraint{Options: options})
				require.NoError(t, err)
				reader = newReplyReader(format, options, p)
			} else {
				c.change(&p)
			}
			g := newCounted(t, runner, p, reader)
			script, err := runner.Vocab.Tokenize(c.opening+strings.Repeat(cmp.Or(c.line, line), 100), llama.TokenizeOptions{})
			require.NoError(t, err)
			logits := make([]float32, runner.Vocab.Size())
			for _, want := range script[:g.limit] {
				logits[want] = 50
				if got, _, err := g.Next(logits); got != want {
					t.Fatalf("got %q, not %q: %v", runner.Vocab.Piece(got), runner.Vocab.Piece(want), err)
				}
				logits[want] = 0
			}
			require.Equal(t, c.kind, g.kind)
			g.requireFewAllocations(t)
		})
	}
}
