package testkit

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// Vocabulary is a file to load for its vocabulary alone, with overrides of its metadata.
type Vocabulary struct {
	Name, Path string
	Overrides  []string
	// Whole means that a text has no place where it may be cut.
	Whole bool
}

// Vocabularies returns one for each way of tokenizing. The test models have no SentencePiece
// vocabulary, so those are made of the first words of the trained model's, whose pieces are given.
func Vocabularies(t testing.TB, piece func(int32) string) []Vocabulary {
	all := []Vocabulary{{Name: "wordpiece", Path: Model(t, "embedding")}, {Name: "smollm", Path: Model(t, "trained")}}
	for _, pre := range []string{"qwen2", "qwen35", "llama3", "gpt-4o", "tekken", "deepseek-v3", "kimi-k2", "default"} {
		all = append(all, Vocabulary{Name: pre, Path: Model(t, "trained"), Overrides: []string{"tokenizer.ggml.pre=str:" + pre}})
	}
	var words []string
	for token := range int32(6000) {
		if word := piece(token); utf8.ValidString(word) && word != "" && word[0] != '<' && !strings.Contains(word, "\x00") {
			words = append(words, strings.ReplaceAll(word, " ", "▁"))
		}
	}
	plain := writeSentencePiece(t, words, "<think>")
	return append(all,
		Vocabulary{Name: "sentencepiece", Path: plain},
		Vocabulary{Name: "no space prefix", Path: plain, Overrides: []string{"tokenizer.ggml.add_space_prefix=bool:false"}},
		// The engine lets Phi-3's special tokens swallow the white space after them.
		Vocabulary{Name: "stripping", Path: plain, Overrides: []string{"general.name=str:Phi-3"}},
		Vocabulary{Name: "gemma4", Path: plain, Overrides: []string{"tokenizer.ggml.model=str:gemma4"}},
		Vocabulary{Name: "unigram", Path: plain, Overrides: []string{"tokenizer.ggml.model=str:t5"}, Whole: true},
		Vocabulary{Name: "phrases", Path: writeSentencePiece(t, append(words, "▁of▁the"), "<think>"), Whole: true},
		Vocabulary{Name: "special word", Path: writeSentencePiece(t, words, "Tool"), Whole: true},
	)
}

// writeSentencePiece ranks words by their order, as scores and as merges.
func writeSentencePiece(t testing.TB, words []string, userDefined string) string {
	const normal, unknown, control, defined, byteKind = 1, 2, 3, 4, 6
	tokens := []string{"<unk>", "<s>", "</s>", "<|endoftext|>", "<|im_start|>", "<|im_end|>", userDefined}
	kinds := []int32{unknown, control, control, control, control, control, defined}
	for char := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", char)), append(kinds, byteKind)
	}
	var merges []string
	known := map[string]bool{}
	for _, word := range words {
		for at := range word {
			if known[word[:at]] && known[word[at:]] && !strings.Contains(word, "\n") {
				merges = append(merges, word[:at]+" "+word[at:])
			}
		}
		tokens, kinds, known[word] = append(tokens, word), append(kinds, normal), true
	}
	scores := make([]float32, len(tokens))
	for i := range scores {
		scores[i] = -float32(i)
	}

	const version, keys, u32Type, i32Type, f32Type, stringType, arrayType = uint32(3), uint64(7), uint32(4), uint32(5), uint32(6), uint32(8), uint32(9)
	file := []byte("GGUF")
	for _, value := range slices.Concat(
		[]any{version, uint64(0), keys, "general.architecture", stringType, "llama", "tokenizer.ggml.model", stringType, "llama"},
		[]any{"tokenizer.ggml.bos_token_id", u32Type, uint32(1)},
		[]any{"tokenizer.ggml.tokens", arrayType, stringType, uint64(len(tokens)), tokens},
		[]any{"tokenizer.ggml.merges", arrayType, stringType, uint64(len(merges)), merges},
		[]any{"tokenizer.ggml.token_type", arrayType, i32Type, uint64(len(kinds)), kinds},
		[]any{"tokenizer.ggml.scores", arrayType, f32Type, uint64(len(scores)), scores},
	) {
		if text, ok := value.(string); ok {
			value = []string{text}
		}
		if texts, ok := value.([]string); ok {
			for _, text := range texts {
				file = append(binary.LittleEndian.AppendUint64(file, uint64(len(text))), text...)
			}
			continue
		}
		var err error
		file, err = binary.Append(file, binary.LittleEndian, value)
		require.NoError(t, err)
	}
	path := filepath.Join(t.TempDir(), "vocabulary.gguf")
	require.NoError(t, os.WriteFile(path, file, 0o600))
	return path
}

var awkward = []string{
	" ", " ", " ", "  ", "\n", "\n\n", "\r\n", "\t", "\u00a0", "▁", "a", "I", "the", " the", " of the", "of", "Tool", "camelCase", "UPPER", "'s", "'LL", "'",
	"1", "2345", ".", ",", "()", "{", "/", "_", "-", "<", "|>", "<|im", "<think>", "é", "e\u0301", "\u0301", "世界", "。", "привет", "🙂",
}

// AwkwardText returns at least so many bytes of what tokenizers treat specially, and of the further pieces, in random order.
func AwkwardText(random *rand.Rand, bytes int, further ...string) string {
	var text strings.Builder
	for pieces := slices.Concat(awkward, further); text.Len() < bytes; {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}
