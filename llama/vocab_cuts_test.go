package llama

import (
	"encoding/base64"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// repeatedUnits begin with those of which 40,000 bytes, in one call, overflow the stack under some pre-tokenizer.
var repeatedUnits = []string{
	"word ", "a", " ", "-", "\n/",
	"A", "7", "\n", " \n", "\t", "\r\n", "\u00a0", "文", "の", "한 ", "слово ", "e\u0301 ", "\u0301", "🙂", "'s", "1,", "1 ", ". ", "aB",
	"<think>", "<|im_end|> ", "</dna>", "A ", "\xff",
}

func repeated(unit string, bytes int) string { return strings.Repeat(unit, bytes/len(unit)) }

func TestLongRunsKeepTheirTextAndTheProcess(t *testing.T) {
	pres := []string{"exaone-moe", "gpt-4o", "default"}
	if testkit.Full() {
		pres = append(pres, "tekken", "deepseek-v3", "bloom", "qwen2")
	}
	for _, pre := range pres {
		vocab := loadVocabulary(t, withPreTokenizer(testkit.Model(t, "dense"), pre))
		texts := []string{repeated("word ", 100_000)}
		for _, unit := range repeatedUnits[1:5] {
			texts = append(texts, repeated(unit, 40_000))
		}
		for _, text := range texts {
			tokens, err := vocab.Tokenize(text, TokenizeOptions{})
			require.NoError(t, err)
			require.True(t, text == vocab.Text(tokens), "%s %.10q", pre, text)
		}
	}
}

func processorTime(t *testing.T, work func()) time.Duration {
	var before, after syscall.Rusage
	require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
	work()
	require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
	return time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
}

func TestNoTokenizerTakesQuadraticTime(t *testing.T) {
	if !testkit.Full() {
		t.Skip("make test-full runs it")
	}
	// Eight times the text takes 64 times as long if the time is quadratic. The allowance is for the collector.
	const short, long, mostGrowth, allowance = 8 << 10, 64 << 10, 24, 100 * time.Millisecond
	eachTokenizer(t, func(t *testing.T, _ testkit.Vocabulary, vocab *Vocab) {
		for _, unit := range repeatedUnits {
			cost := func(bytes int) time.Duration {
				return processorTime(t, func() {
					_, err := vocab.Tokenize(repeated(unit, bytes), TokenizeOptions{ParseControl: true})
					require.NoError(t, err, "%q", unit)
				})
			}
			require.Less(t, cost(long), mostGrowth*cost(short)+allowance, "%q", unit)
		}
	})
}

func TestWhatTakesQuadraticTimeComesInSmallPortions(t *testing.T) {
	piece := loadModel(t, "trained").Vocab().Piece
	units := map[string][]string{
		"sentencepiece": {"🙂", "\xff", "<think>", "a 🙂 "}, "stripping": {"</s> a"}, "special tabs": {"\t"},
		"unigram": {"<|im_end|> a "}, "qwen2": {"<|im_end|>, "}, "dna": {"</dna>"},
	}
	for _, kind := range append(testkit.Vocabularies(t, piece), testkit.RareVocabularies(t, piece)...) {
		for _, unit := range units[kind.Name] {
			for portion := range loadVocabulary(t, kind).portions(repeated(unit, 100_000), true) {
				require.Less(t, len(portion.text), 2*portionBytes, "%s %q", kind.Name, unit)
			}
		}
		delete(units, kind.Name)
	}
	require.Empty(t, units)
}

// ordinaryTexts are long enough to be cut, and hardly have the spaces after punctuation that would spare them that.
func ordinaryTexts(t *testing.T, bytes int) []string {
	random := testkit.Rand(1)
	shuffled := func(parts ...string) string {
		var text strings.Builder
		for text.Len() < bytes {
			text.WriteString(parts[random.IntN(len(parts))])
		}
		return text.String()
	}
	return []string{
		base64.StdEncoding.EncodeToString(testkit.PNG(t, 1, 700, 700))[:bytes],
		shuffled(`{"name":"value",`, `"it's":[1234,5.5]},`, `"total":1234567,`),
		shuffled("今日は天気がいいので、", "駅まで歩いて行きました。", "「これは何ですか」と", "彼女は静かに答えた。\n", "サーバーを再起動します。"),
		shuffled("我们明天去图书馆，", "这个问题已经解决了。", "文字列、", "请把结果保存到文件里"),
		shuffled("วันนี้อากาศดีมาก", "เราจะไปตลาดกัน", "ขอบคุณครับ"),
		shuffled("the ", "cache ", "of ", "a ", "model ", "keeps ", "слово ", "किताबें "),
		shuffled("<|im_end|>", "<|im_start|>user\n", "</s> \n", " <mask>", "[SEP]", "<think>", "Hello.", "\t\t\t", "\n\n", "    ", "🙂"),
		"<dna>" + shuffled("ACGTT") + "</dna> and " + shuffled("<dna>ACGTTA</dna>", " then "),
		testkit.AwkwardText(random, bytes, "<|im_end|>", "</s>", "[SEP]"),
	}
}

func TestOrdinaryTextHasTheEnginesTokens(t *testing.T) {
	bytes := portionBytes + 300
	if testkit.Full() {
		bytes = 7000
	}
	texts := ordinaryTexts(t, bytes)
	eachTokenizer(t, func(t *testing.T, _ testkit.Vocabulary, vocab *Vocab) {
		for i, text := range texts {
			for _, options := range []TokenizeOptions{{AddSpecial: true, ParseControl: true}, {}} {
				want, err := vocab.tokenizeAtOnce(text, options)
				require.NoError(t, err)
				got, err := vocab.Tokenize(text, options)
				require.NoError(t, err)
				require.True(t, slices.Equal(want, got), "text %d, %+v: %d tokens for %d", i, options, len(got), len(want))
				if !strings.Contains(text, "<|") {
					break
				}
			}
		}
	})
}

func TestOrdinaryTextIsCut(t *testing.T) {
	vocab := loadModel(t, "dense").Vocab()
	for i, text := range ordinaryTexts(t, portionBytes+300) {
		require.Greater(t, len(slices.Collect(vocab.portions(text, true))), 1, "text %d", i)
	}
}
