package testkit

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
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
	words := firstWords(piece)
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

func firstWords(piece func(int32) string) (words []string) {
	for token := range int32(6000) {
		if word := piece(token); utf8.ValidString(word) && word != "" && word[0] != '<' && !strings.Contains(word, "\x00") {
			words = append(words, strings.ReplaceAll(word, " ", "▁"))
		}
	}
	return words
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
		if word == userDefined {
			continue
		}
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
	return WriteGGUF(t, Header{
		"general.architecture": "llama", "tokenizer.ggml.model": "llama", "tokenizer.ggml.bos_token_id": uint32(1),
		"tokenizer.ggml.tokens": tokens, "tokenizer.ggml.merges": merges, "tokenizer.ggml.token_type": kinds, "tokenizer.ggml.scores": scores,
	}, nil)
}

// RareVocabularies returns the ways of tokenizing that Vocabularies leaves out, but for the pre-tokenizers.
func RareVocabularies(t testing.TB, piece func(int32) string) []Vocabulary {
	words := firstWords(piece)
	plain, indented := writeSentencePiece(t, words, "<think>"), writeSentencePiece(t, words, "\t\t")
	as := func(model string) string { return "tokenizer.ggml.model=str:" + model }
	return []Vocabulary{
		{Name: "special tabs", Path: indented},
		{Name: "metaspace", Path: plain, Overrides: []string{as("gemma4"), "tokenizer.ggml.metaspace.prepend_scheme=str:first"}},
		{Name: "mmbert", Path: plain, Overrides: []string{as("gpt2"), "tokenizer.ggml.pre=str:mmbert"}},
		{Name: "whitespace", Path: Model(t, "dense"), Overrides: []string{as("whitespace"), "tokenizer.ggml.pre=str:whitespace"}},
		{Name: "composing unigram", Path: plain, Overrides: []string{as("t5"), "tokenizer.ggml.normalizer.nfc=bool:true"}, Whole: true},
		{Name: "plamo2", Path: plain, Overrides: []string{as("plamo2")}, Whole: true},
		{Name: "plamo3", Path: plain, Overrides: []string{as("plamo3")}, Whole: true},
		{Name: "hashing", Path: plain, Overrides: []string{as("test")}, Whole: true},
		{Name: "rwkv", Path: writeRWKV(t), Whole: true},
		{Name: "dna", Path: writeDNA(t), Whole: true},
	}
}

func writeRWKV(t testing.TB) string {
	tokens := []string{"<s>", "the", " the", "word"}
	for char := range 256 {
		tokens = append(tokens, fmt.Sprintf(`\x%02x`, char))
	}
	return WriteGGUF(t, Header{"general.architecture": "llama", "tokenizer.ggml.model": "rwkv", "tokenizer.ggml.tokens": tokens}, nil)
}

// writeDNA knows ASCII, and each turn of six bases of "ACGTT".
func writeDNA(t testing.TB) string {
	tokens := []string{"Ġ", "Ċ", "th", "<dna>", "</dna>", "<oov>"}
	for char := '!'; char <= '~'; char++ {
		tokens = append(tokens, string(char))
	}
	for turn := range 5 {
		tokens = append(tokens, "ACGTTACGTT"[turn:][:6]+"\uE000")
	}
	return WriteGGUF(t, Header{
		"general.architecture": "llama", "tokenizer.ggml.model": "hybriddna", "tokenizer.ggml.pre": "qwen2",
		"tokenizer.ggml.tokens": tokens, "tokenizer.ggml.merges": []string{"t h"},
	}, nil)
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
