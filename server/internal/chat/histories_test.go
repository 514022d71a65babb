package chat

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// history writes out a script, which has a word for each message:
//
//	S, U        a system message, a user's
//	A, a        an answer with reasoning, one without
//	C:x,y c:x   a turn that calls with these ids: with text and reasoning, with neither
//	T:x         a result for an id
//
// Each text is a mark of its own.
func history(script string) (messages []Message) {
	for i, word := range strings.Fields(script) {
		kind, ids, _ := strings.Cut(word, ":")
		m := Message{Role: Assistant, Text: fmt.Sprintf("Text%dZ", i)}
		switch kind {
		case "S":
			m.Role = System
		case "U":
			m.Role = User
		case "T":
			m.Role, m.CallID = Tool, ids
		case "A", "C":
			m.Reasoning = fmt.Sprintf("Thought%dZ", i)
		case "c":
			m.Text = ""
		}
		for j, id := range strings.Split(ids, ",") {
			if kind == "C" || kind == "c" {
				m.Calls = append(m.Calls, Call{ID: id, Name: readTool.Name, Arguments: fmt.Sprintf(`{"path":"Path%dx%dZ"}`, i, j)})
			}
		}
		messages = append(messages, m)
	}
	return messages
}

var agentScripts = []string{
	"S U c:a T:a c:b T:b A U c:c T:c",
	"S U C:a T:a C:b,c T:b T:c A U A U C:d T:d",
	"U C:a,b,c T:c T:a T:b a U",
	"S U c:a,b T:b c:c,d T:c a U",
	"S U c:, T: T: c:a,a T:a T:a c:a T:a T:a",
	"S U c:a T:x T:y c:b T:a T:b a T:a",
	"S U c:a,b T:a U T:b c:c U c:d S T:d S a S U U",
	"S A U a U",
	"a U a U",
	"S c:a T:a C:b T:b a U",
	"c:a T:a",
	"U a S c:a T:a S a U",
	"S T:a c:b T:b a U",
	"T:a T:b a U",
}

func randomScript(random *rand.Rand) string {
	words := []string{"S"}[:random.IntN(2)]
	id := func() string { return []string{"", "a", "b", "c", "d"}[random.IntN(5)] }
	for range 2 + random.IntN(8) {
		switch kind := []string{"U", "U", "S", "A", "a", "C", "c", "c", "T"}[random.IntN(9)]; kind {
		case "T":
			words = append(words, "T:"+id())
		case "C", "c":
			ids := []string{id(), id(), id()}[:1+random.IntN(3)]
			words = append(words, kind+":"+strings.Join(ids, ","))
			for _, i := range random.Perm(len(ids))[random.IntN(5)/4:] {
				words = append(words, "T:"+ids[i])
			}
		default:
			words = append(words, kind)
		}
	}
	return strings.Join(words, " ")
}

var textMark = regexp.MustCompile(`(Text|Path)[\dx]+Z`)

// checkHistory renders each request that led to a history, and returns the first fault.
func checkHistory(template *Template, stable []Stability, c Conversation) error {
	all, previous, asked := c.Messages, "", 0
	for n := 1; n <= len(all); n++ {
		if all[n-1].Role == Assistant || n < len(all) && all[n].Role != Assistant {
			continue
		}
		c.Messages = all[:n]
		text, err := template.Text("", c)
		if err != nil {
			return fmt.Errorf("refused at %d: %w", n, err)
		}
		var marks []string
		for _, m := range mergeTurns(c.Messages, Assistant) {
			if len(m.Calls) > 0 && template.abilities.preambleAsReasoning && !stable[2].Stable {
				m.Text = "" // it goes when the template drops the reasoning
			}
			marks = append(marks, textMark.FindAllString(fmt.Sprint(m.Text, m.Calls), -1)...)
		}
		if len(c.Tools) > 0 {
			marks = append(marks, readTool.Description)
		}
		end := 0
		for _, mark := range marks {
			if !strings.Contains(text, mark) {
				return fmt.Errorf("lost %s at %d: %q", mark, n, text)
			}
			end = max(end, strings.Index(text, mark)+len(mark))
		}
		// Some templates rewrite earlier turns by themselves at each new question, and more do so to an answer since the last one.
		mustKeep := stable[0].Stable && stable[2].Stable && !answeredLast(all[:asked]) || len(c.Tools) > 0 && answersItsCalls(all[asked:n])
		if at := CommonPrefix([]byte(previous), []byte(text)); mustKeep && at < len(previous) {
			return fmt.Errorf("changed at %d: after %q, %q became %q", n, previous[max(0, at-60):at], previous[at:], text[at:])
		}
		// What closes the last message may depend on what follows, as a generation prompt does.
		previous, asked = text[:end], n
	}
	return nil
}

// answeredLast reports whether a turn without calls has come since the last question.
func answeredLast(messages []Message) bool {
	for _, m := range slices.Backward(mergeTurns(messages, Assistant)) {
		if m.Role == User || m.Role == Assistant && len(m.Calls) == 0 {
			return m.Role == Assistant
		}
	}
	return false
}

// answersItsCalls reports whether messages are one turn with calls, and then only results.
func answersItsCalls(messages []Message) bool {
	return len(messages[0].Calls) > 0 && runOf(messages[1:], Tool) == len(messages)-1
}

func TestEveryHistoryRendersWholeAndKeepsThePreviousPrompt(t *testing.T) {
	scripts, random := slices.Clone(agentScripts), testkit.Rand(15)
	for range 20 {
		scripts = append(scripts, randomScript(random))
	}
	for name, template := range templates(t) {
		t.Run(name, func(t *testing.T) {
			stable := template.CheckStability()
			for i, script := range scripts {
				c := Conversation{Messages: history(script), Tools: []Function{readTool}}
				require.NoError(t, checkHistory(template, stable, c), script)
				if i < len(agentScripts) {
					c.Tools = nil
					require.NoError(t, checkHistory(template, stable, c), "without tools: %s", script)
				}
			}
		})
	}
}

func TestResultsAreMatchedToTheirCalls(t *testing.T) {
	const late = `[a result of the earlier call read_file {"path":"Path0x0Z"}]` + "\n"
	for script, want := range map[string][]string{
		"c:a,b T:b T:a":         {"a=Text2Z", "b=Text1Z"},
		"c:a c:b T:b S T:a":     {"a=Text4Z", "b=Text2Z", "=Text3Z"},
		"c:a,b,c T:b":           {"a=" + noResult, "b=Text1Z"},
		"c:a,a T:a T:a":         {"a=Text1Z", "call_2=Text2Z"},
		"c:a,b T:a T:b T:a":     {"a=Text1Z\n\nText3Z", "b=Text2Z"},
		"c:, T: T: c: T:":       {"call_1=Text1Z", "call_2=Text2Z", "call_3=Text4Z"},
		"c:a,b T:x T:a":         {"a=Text2Z", "b=Text1Z"},
		"c:a T:x T:a":           {"a=Text2Z\n\n[a further result, for none of these calls]\nText1Z"},
		"c:a T:a c:a T:a":       {"a=Text1Z", "call_2=Text3Z"},
		"c:call_2,call_2 T: T:": {"call_2=Text1Z", "call_3=Text2Z"},
		"c:a U c:b T:a T:b":     {"=Text1Z", "b=Text4Z\n\n" + late + "Text3Z"},
		"c:a U c:b T:a":         {"=Text1Z", "b=" + noResult + "\n\n" + late + "Text3Z"},
		"c:a U a T:a":           {"=Text1Z", "=" + ResultText(late+"Text3Z")},
		"T:a":                   {"=" + ResultText("Text0Z")},
	} {
		var got []string
		for _, m := range placeResults(mergeTurns(history(script), Assistant)) {
			if m.Role != Assistant {
				got = append(got, m.CallID+"="+m.Text)
			}
		}
		require.Equal(t, want, got, script)
	}
}

func TestTextThatATemplateWouldDropStandsBeforeItsCalls(t *testing.T) {
	const source = `{% for m in messages %}<{{ m.role }}>{% for c in m.tool_calls %}[call {{ c.function | tojson }}]{% else %}` +
		`{{ m.name }}{{ m.content }}{% endfor %}{% endfor %}`
	c := Conversation{Messages: history("U C:a,b T:a T:b c:c T:c C:d")}
	call := func(path string) string {
		return `[call {"name": "read_file", "arguments": {"path": "Path` + path + `Z"}}]`
	}
	require.Equal(t, "<user>Text0Z<assistant>Text1Z"+call("1x0")+call("1x1")+"<tool>read_fileText2Z<tool>read_fileText3Z"+
		"<assistant>"+call("4x0")+"<tool>read_fileText5Z<assistant>Text6Z"+call("6x0"),
		rendered(t, newTemplate(t, source, loadVocab(t, "dense")), c))
}

func TestTheDateStaysWithoutAQuestion(t *testing.T) {
	template := newTemplate(t, "{{ strftime_now('%d') }}"+chatML, loadVocab(t, "dense"))
	now := time.Date(2026, 1, 1, 23, 59, 0, 0, time.UTC)
	template.now = func() time.Time { return now }
	messages := history("S c:a T:a c:b T:b a U")
	for _, n := range []int{1, 3, 5, 7} {
		require.Equal(t, "01", rendered(t, template, Conversation{Messages: messages[:n]})[:2], n)
		now = now.Add(time.Hour)
	}
}

func TestResultsFollowTheOrderOfTheirCalls(t *testing.T) {
	for name, template := range templates(t) {
		text := rendered(t, template, Conversation{Messages: history("U c:a,b,c T:c T:a U T:b"), Tools: []Function{readTool}})
		results := regexp.MustCompile(`Text[2-5]Z`).FindAllString(text, -1)
		require.Equal(t, []string{"Text3Z", "Text5Z", "Text2Z", "Text4Z"}, results, name)
	}
}
