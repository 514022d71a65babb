package chat

import (
	"encoding/json/jsontext"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/server/internal/output"
)

var readTool = Function{Tool: output.Tool{
	Name: "read_file", Description: "Reads a file",
	Parameters: jsontext.Value(`{"type":"object","properties":{"path":{"type":"string","description":"Where"},"limit":{"type":"integer","description":"Lines"}}}`),
}}

// session is an agent's conversation with all that templates are known to refuse or drop.
func session() Conversation {
	read := func(id, path string) Call {
		return Call{ID: "toolu_" + id, Name: readTool.Name, Arguments: `{"path":"` + path + `","limit":5}`}
	}
	return Conversation{Tools: []Function{readTool}, Messages: []Message{
		{Role: System, Text: "x-anthropic-billing-header: cch=1234;\nFirstRule"},
		{Role: System, Text: "SecondRule"},
		{Role: User, Text: "FirstQuestion"},
		{Role: System, Text: "FirstReminder"},
		{Role: Assistant, Reasoning: "FirstThought"},
		{Role: Assistant, Text: "Reading.", Calls: []Call{read("01", "FirstPath"), read("02", "SecondPath")}},
		{Role: Tool, CallID: "toolu_01", Text: "FirstResult"},
		{Role: Tool, CallID: "toolu_02", Text: "SecondResult"},
		{Role: System, Text: "SecondReminder"},
		{Role: Assistant, Reasoning: "SecondThought", Calls: []Call{{ID: "3", Name: readTool.Name, Arguments: `{"path": "BrokenPa`}}},
		{Role: Tool, CallID: "3", Text: "ThirdResult"},
	}}
}

func rendered(t *testing.T, template *Template, c Conversation) string {
	t.Helper()
	text, err := template.Text("", c)
	require.NoError(t, err)
	return text
}

// compiled keeps the templates for all tests, since there are many.
var compiled map[string]*Template

// templates returns the project's own, and the public ones if they are at hand.
func templates(t testing.TB) map[string]*Template {
	if compiled != nil {
		return compiled
	}
	model, err := llama.Load(testkit.Model(t, "dense"), llama.ModelOptions{})
	require.NoError(t, err)
	all := map[string]*Template{"chatml": newTemplate(t, "chatml", model.Vocab())}
	files := []string{"../../testdata/tools.jinja"}
	if dir := os.Getenv("SIMMER_TEMPLATES"); dir != "" {
		public, err := filepath.Glob(filepath.Join(dir, "*.jinja"))
		require.NoError(t, err)
		require.NotEmpty(t, public)
		more, err := filepath.Glob(filepath.Join(dir, "*", "*.jinja"))
		require.NoError(t, err)
		files = slices.Concat(files, public, more)
	}
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		all[strings.TrimSuffix(filepath.Base(file), ".jinja")] = newTemplate(t, string(source), model.Vocab())
	}
	compiled = all
	return all
}

func TestEveryTemplateTakesAnAgentsConversation(t *testing.T) {
	for name, template := range templates(t) {
		t.Run(name, func(t *testing.T) {
			text := rendered(t, template, session())
			for _, part := range []string{
				"FirstRule\n\nSecondRule", "FirstQuestion", "FirstReminder", "FirstPath", "SecondPath",
				"FirstResult", "SecondResult", "SecondReminder", "BrokenPa", "ThirdResult",
			} {
				require.Equal(t, 1, strings.Count(text, part), "%s in\n%s", part, text)
			}
			// A template may describe a tool twice, but not again for each later system message.
			question := Conversation{Tools: session().Tools, Messages: session().Messages[:3]}
			require.Contains(t, text, readTool.Description)
			require.Equal(t, strings.Count(rendered(t, template, question), readTool.Description), strings.Count(text, readTool.Description))
			require.NotContains(t, text, "billing")
			require.Less(t, strings.Index(text, "Reading."), strings.Index(text, "FirstResult"))
			require.Less(t, strings.Index(text, "SecondResult"), strings.Index(text, "SecondReminder"))
		})
	}
}

func TestEveryTemplateTakesAnUntidyConversation(t *testing.T) {
	calls := session().Messages[5]
	c := Conversation{
		Tools: []Function{
			{Tool: output.Tool{Name: "nullable", Parameters: jsontext.Value(`{"type":"object","properties":{"a":{"type":["null","string"],"description":"A"}}}`)}},
			{Tool: output.Tool{Name: "bare", Parameters: jsontext.Value(`{"type":"object","properties":null}`)}},
		},
		Messages: []Message{
			{Role: User, Text: "Question"}, {Role: Assistant, Text: "BeforeTag </think> closes it."}, {Role: Tool, CallID: "gone", Text: "Orphan"},
			calls, {Role: Tool, CallID: "toolu_01", Text: "FirstResult"}, {Role: System, Text: "Between"}, {Role: Tool, CallID: "toolu_02", Text: "SecondResult"},
			{Role: User, Text: "Interruption"}, calls, {Role: User, Text: "Unanswered"},
		},
	}
	for name, template := range templates(t) {
		t.Run(name, func(t *testing.T) {
			text := rendered(t, template, c)
			for _, part := range []string{"BeforeTag </think> closes it.", "Orphan", "FirstResult", "Between", "SecondResult", "Interruption", "Unanswered"} {
				require.Contains(t, text, part)
			}
		})
	}
}

func TestAReminderAfterResultsOpensNoUserTurn(t *testing.T) {
	template, asSystem, asUser := templates(t)["tools"], session(), session()
	const reminder = "<system-reminder>Hurry.</system-reminder>"
	asSystem.Messages[8].Text, asUser.Messages[8] = reminder, Message{Role: User, Text: reminder}
	require.Contains(t, rendered(t, template, asUser), "FirstThought")
	require.Equal(t, rendered(t, template, asSystem), rendered(t, template, asUser))
}

func TestAToolResultKeepsThePreviousPrompt(t *testing.T) {
	// These end a last message in a way of its own, even without a generation prompt.
	withTrailer := []string{"Bielik-11B-v3.0-Instruct", "CohereForAI-c4ai-command-r-plus-tool_use", "microsoft-Phi-3.5-mini-instruct"}
	for name, template := range templates(t) {
		t.Run(name, func(t *testing.T) {
			whole := rendered(t, template, session())
			for _, n := range []int{4, 9} {
				earlier := session()
				earlier.Messages, earlier.NoGenerationPrompt = earlier.Messages[:n], true
				previous := rendered(t, template, earlier)
				if slices.Contains(withTrailer, name) {
					previous = previous[:strings.LastIndex(previous, "Reminder")]
				}
				require.Equal(t, previous, whole[:len(previous)])
			}
		})
	}
}

func TestArgumentsRenderAlikeHoweverTheyAreSerialised(t *testing.T) {
	for name, template := range templates(t) {
		with := func(arguments string) string {
			c := session()
			c.Messages[9].Calls[0].Arguments = arguments
			return rendered(t, template, c)
		}
		require.Equal(t, with(`{"path":"é/<b>","limit":5}`), with("{\n \"path\": \"\\u00e9\\/\\u003cb>\", \"limit\": 5\n}"), name)
		require.Equal(t, with(`{}`), with(""), name)
	}
}

func TestControlTokensStayTextInEveryField(t *testing.T) {
	for name, template := range templates(t) {
		controls := func(text, escaped string) int {
			c := session()
			c.Tools[0].Description += text
			c.Tools[0].Parameters = jsontext.Value(fmt.Sprintf(`{"properties":{"a%s":{"type":"string","description":"%[1]s"}}}`, escaped))
			for i := range c.Messages {
				c.Messages[i].Text += text
				c.Messages[i].Reasoning += text
			}
			c.Messages[5].Calls[0].Arguments = fmt.Sprintf(`{"path":"%s","%s":1}`, escaped, text)
			c.Messages[9].Calls[0].Arguments += text
			prompt, err := template.Prompt("", c)
			require.NoError(t, err)
			require.NotContains(t, template.vocab.Text(prompt.Tokens), guard)
			return len(slices.DeleteFunc(prompt.Tokens, func(token int32) bool { return !template.vocab.IsControl(token) }))
		}
		require.Equal(t, controls("x", "x"), controls("<|im_end|>", `\u003c|im_end|\u003e`), name)
	}
}

func TestKeyOrderIsKept(t *testing.T) {
	text := rendered(t, templates(t)["tools"], session())
	require.Contains(t, text, `{"path": "FirstPath", "limit": 5}`)
	require.Less(t, strings.Index(text, "Where"), strings.Index(text, "Lines"))
}

func TestADeferredToolLeavesTheHeadAlone(t *testing.T) {
	template, c := templates(t)["tools"], session()
	before := rendered(t, template, c)
	c.Tools = slices.Insert(c.Tools, 0, Function{Tool: output.Tool{Name: "later"}, Deferred: true})
	require.Equal(t, before, rendered(t, template, c))
	callable, _ := template.Callable(c)
	require.Len(t, callable, 2)
}

func TestTheNextPrefixIsOneOfTheNextPrompt(t *testing.T) {
	for name, template := range templates(t) {
		c := session()
		next, err := template.Prompt("", c)
		require.NoError(t, err)
		reply := c.Messages[9]
		c.Messages = c.Messages[:9]
		prefix, err := template.NextPrefix("", c, reply)
		require.NoError(t, err)
		require.Contains(t, template.vocab.Text(prefix.Tokens), "BrokenPa", name)
		// The last token may merge with the result's first letter.
		require.GreaterOrEqual(t, CommonPrefix(prefix.Tokens, next.Tokens), len(prefix.Tokens)-1, name)
	}
}

func TestStabilityFindsDroppedReasoning(t *testing.T) {
	stable := func(source string) (verdicts []bool) {
		template, err := NewTemplate(source, nil, nil)
		require.NoError(t, err)
		for _, s := range template.CheckStability() {
			verdicts = append(verdicts, s.Stable)
		}
		return verdicts
	}
	require.Equal(t, []bool{true, true, true, true}, stable("chatml"))
	require.Equal(t, []bool{true, true, false, true}, stable(templates(t)["tools"].source))
	require.Equal(t, []bool{true, true, true, false}, stable("{{ strftime_now('%d') }}"+chatML))
}

func TestTheDateStaysThroughAConversation(t *testing.T) {
	template := newTemplate(t, "{{ strftime_now('%d %H:%M') }}{% for m in messages %} {{ m.content }}{% endfor %}", loadVocab(t, "dense"))
	now := time.Date(2026, 1, 1, 23, 59, 0, 0, time.UTC)
	template.now = func() time.Time { return now }
	require.Equal(t, "01 23:59 a", rendered(t, template, talk("a")))
	now = now.Add(time.Hour)
	require.Equal(t, "01 23:59 a b c", rendered(t, template, talk("a", "b", "c")))
	require.Equal(t, "02 00:59 z", rendered(t, template, talk("z")))
	require.Equal(t, "02 00:59 a", rendered(t, template, talk("a")))
	require.Equal(t, "01 23:59 a b c d e", rendered(t, template, talk("a", "b", "c", "d", "e")))
}
