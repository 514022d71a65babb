package chat

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/ardanlabs/jinja"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func randomSession(random *rand.Rand) Conversation {
	c := Conversation{Tools: []Function{readTool}, Messages: []Message{{Role: User, Text: "Start"}}}
	for i := range random.IntN(12) {
		text := fmt.Sprint("Text", i)
		if random.IntN(3) == 0 {
			c.Messages = append(c.Messages, Message{Role: Assistant, Text: text, Reasoning: text}, Message{Role: User, Text: text})
			continue
		}
		turn, results := Message{Role: Assistant, Reasoning: text}, []Message{}
		for j := range 1 + random.IntN(2) {
			call := Call{ID: fmt.Sprint(text, j), Name: readTool.Name, Arguments: `{"path": "a"}`}
			turn.Calls, results = append(turn.Calls, call), append(results, Message{Role: Tool, CallID: call.ID, Text: call.ID})
		}
		c.Messages = append(append(c.Messages, turn), results...)
	}
	return c
}

// requireSameWithoutShortcuts compares a template with one that runs every turn of its loops.
func requireSameWithoutShortcuts(t *testing.T, template *Template) {
	t.Helper()
	unchanged, err := jinja.Compile(addCounters(matchJinja2(strings.TrimSuffix(template.source, "\n"))))
	require.NoError(t, err)
	slow, random := *template, testkit.Rand(4)
	slow.program = &program{unchanged, maxSteps}
	for range 40 {
		c := randomSession(random)
		require.Equal(t, rendered(t, &slow, c), rendered(t, template, c), template.source)
	}
}

// eachLater runs a loop's body on the later messages of each one, and prints what it found.
func eachLater(body string) string {
	return `{% for m in messages %}{% set ns = namespace(found=false, role='') %}{% for later in messages[loop.index:] %}` +
		body + `{% endfor %}{{ m.content }} {{ ns.found }} {{ ns.role }};{% endfor %}`
}

const (
	find     = `{% set ns.found = later.role == 'user' %}{% set ns.role = ns.role ~ later.role %}`
	isAnswer = `{% if later.role == 'assistant' and "tool_calls" not in later %}`
)

func TestShortcutsDoNotChangeARendering(t *testing.T) {
	vocab := loadVocab(t, "dense")
	for body, short := range map[string]bool{
		`{% if not ns.found %}` + find + `{% endif %}`:                                          true,
		" {%- if ns.found -%}\n{% elif true %}" + find + "{% else %}x{% endif -%} ":             true,
		isAnswer + `{% set ns.found = true %}{% endif %}`:                                       true,
		`{% if not ns.found %}{% if false %}{% else %}` + find + `{% endif %}{% endif %}`:       true,
		`{% if not ns.found %}` + find + `{% else %}x{% endif %}`:                               false,
		`{% if not ns.found %}` + find + `{% endif %} `:                                         false,
		` {% if not ns.found %}` + find + `{% endif %}`:                                         false,
		`{% if not ns.found %}` + find + `{% endif %}{% if true %}x{% endif %}`:                 false,
		`{% if not ns.found or loop.last %}` + find + `{% endif %}`:                             false,
		`{% if ns.found %}x{% else %}` + find + `{% endif %}`:                                   false,
		`{% if ns.found %}{{ 1 }}{% else %}` + find + `{% endif %}`:                             false,
		`{% if not later.tool_calls %}` + find + `{% endif %}`:                                  false,
		`{% if not loop.first %}` + find + `{% endif %}`:                                        false,
		isAnswer + `x{% set ns.found = true %}{% endif %}`:                                      false,
		isAnswer + `{% set ns.found = loop.index %}{% endif %}`:                                 false,
		isAnswer + `{% set later.content = true %}{% endif %}`:                                  false,
		isAnswer + `{% set ns.found = true %}{% endif %}{% else %}{% set ns.role = 'nobody' %}`: false,
	} {
		source := eachLater(body)
		require.Equal(t, short, addShortcuts(source) != source, body)
		requireSameWithoutShortcuts(t, newTemplate(t, source, vocab))
	}
	byNumber := strings.Replace(eachLater(`{% if not ns.found %}{% set later = messages[i] %}`+find+`{% endif %}`),
		"later in messages[loop.index:]", "i in range(loop.index, messages | length)", 1)
	require.Contains(t, addShortcuts(byNumber), "simmer_range")
	requireSameWithoutShortcuts(t, newTemplate(t, byNumber, vocab))
	for _, template := range templates(t) {
		if addShortcuts(template.source) != template.source {
			requireSameWithoutShortcuts(t, template)
		}
	}
}

func TestASearchOfLaterMessagesTakesFewSteps(t *testing.T) {
	c := session()
	for range 200 {
		c.Messages = append(c.Messages, c.Messages[9:11]...)
	}
	for _, body := range []string{isAnswer + `{% set ns.found = true %}{% endif %}`, `{% if not ns.found %}{% set ns.found = true %}{% endif %}`} {
		program, err := compile(eachLater(body))
		require.NoError(t, err)
		program.maxSteps = 4 * int64(len(c.Messages))
		_, err = program.render(variables{"messages": messageValues(c.Messages, abilities{textArguments: true})}, time.Now(), 0)
		require.NoError(t, err)
	}
}

func TestFastQuotingDoesNotChangeARendering(t *testing.T) {
	const source = `{{ '<' + m.content|tojson + '>' }}{{ m.content | tojson(indent=1) }}{{ 'm.content|tojson' }} m.content|tojson`
	require.Equal(t, 1, strings.Count(addFastQuoting(source), "simmer_tojson"))
	unchanged, err := jinja.Compile(source)
	require.NoError(t, err)
	fast, err := compile(source)
	require.NoError(t, err)
	contents := []jinja.Value{jinja.None(), jinja.Undefined(), dict(text("a", "\n")), jinja.NewString("\u2028\ufffd\xed\xa0\x80\xe4\xb8")}
	for char := range 256 {
		contents = append(contents, jinja.NewString(testkit.AwkwardText(testkit.Rand(uint64(char)), 10)+string([]byte{byte(char)})))
	}
	for _, content := range contents {
		vars := variables{"m": dict(member{"content", content})}
		want, wantErr := unchanged.RenderValues(vars)
		got, err := fast.render(vars, time.Now(), 0)
		require.Equal(t, wantErr, err)
		require.Equal(t, want, got)
	}
}
