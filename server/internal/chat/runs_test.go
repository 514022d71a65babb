package chat

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
)

var whole = llama.TokenizeOptions{AddSpecial: true, ParseControl: true}

// rewriting has no control tokens, and renders each message differently once another question follows.
const rewriting = `{% for m in messages %}### {{ m.role }}: {{ m.content if loop.revindex < 3 else m.content | trim | upper }}
{% endfor %}`

func TestRememberedTokensEqualThoseOfTheWholeText(t *testing.T) {
	for _, kind := range testkit.Vocabularies(t, loadVocab(t, "trained").Piece) {
		t.Run(kind.Name, func(t *testing.T) {
			model, err := llama.Load(kind.Path, llama.ModelOptions{VocabOnly: true, Overrides: kind.Overrides})
			require.NoError(t, err)
			defer model.Close()
			vocab, random := model.Vocab(), testkit.Rand(2)
			for _, source := range []string{"chatml", rewriting} {
				template, texts := newTemplate(t, source, vocab), []string{testkit.AwkwardText(random, 5000)}
				for range 4 {
					// A conversation mostly grows, and is sometimes edited or cut short.
					switch at := random.IntN(len(texts)); random.IntN(4) {
					case 0:
						texts[at] = testkit.AwkwardText(random, 5) + texts[at]
					case 1:
						texts = texts[:at&^1+1]
					}
					texts = append(texts, testkit.AwkwardText(random, random.IntN(600)), testkit.AwkwardText(random, random.IntN(20)))
					text := rendered(t, template, talk(texts...))
					want, err := vocab.Tokenize(text, whole)
					require.NoError(t, err)
					plain, err := template.TokenizePlain("", text, whole)
					require.NoError(t, err)
					require.Equal(t, want, plain)

					// A chat's prompt is left open.
					if frame, _ := vocab.Tokenize("", whole); len(frame) > 1 || len(frame) == 1 && !vocab.AddsBOS() {
						want = want[:len(want)-1]
					}
					prompt, err := template.Prompt("", talk(texts...))
					require.NoError(t, err)
					require.Equal(t, want, prompt.Tokens)
				}
			}
		})
	}
}

func TestOnlyNewTextIsTokenizedAndOnlyWithinANamespace(t *testing.T) {
	vocab, text := loadVocab(t, "dense"), testkit.AwkwardText(testkit.Rand(3), 100_000)
	for name, tokenize := range map[string]func(template *Template, namespace, text string) error{
		"chat": func(template *Template, namespace, text string) error {
			_, err := template.Prompt(namespace, talk(text))
			return err
		},
		"plain": func(template *Template, namespace, text string) error {
			_, err := template.TokenizePlain(namespace, text, whole)
			return err
		},
	} {
		template := newTemplate(t, "chatml", vocab)
		// All that is tokenized is remembered.
		work := func(namespace, text string) int {
			before := template.tokenizer.runs.tokens.Bytes()
			require.NoError(t, tokenize(template, namespace, text))
			return template.tokenizer.runs.tokens.Bytes() - before
		}
		cold := work("one", text)
		require.Zero(t, work("one", text), name)
		require.Less(t, work("one", text+" and more"), cold/10, name)
		require.Equal(t, cold, work("two", text), name)
	}
}

func TestAControlTokenIsFoundAtAnyDistance(t *testing.T) {
	tokenizer := newTokenizer(loadVocab(t, "dense"))
	for distance := range 2100 {
		_, start, end := tokenizer.nextControl(strings.Repeat("x<", distance)[:distance] + "<|im_end|><|im_start|>")
		require.Equal(t, [2]int{distance, distance + len("<|im_end|>")}, [2]int{start, end})
	}
}

func TestAWordOverTheLimitIsFoundAnywhere(t *testing.T) {
	for _, before := range []int{0, 1, maxWordBytes - 1, maxWordBytes, maxWordBytes + 1} {
		for _, after := range []string{"", " a"} {
			gap := strings.Repeat(" ", before)
			require.Greater(t, longestWord(gap+"a"+strings.Repeat("é", maxWordBytes/2)+after), maxWordBytes, before)
			require.LessOrEqual(t, longestWord(gap+strings.Repeat("é", maxWordBytes/2)+after), maxWordBytes, before)
		}
	}
}
