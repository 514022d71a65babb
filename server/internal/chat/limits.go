package chat

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"simmer/llama"
	"simmer/server/internal/fault"
)

const (
	// maxTextBytes is about four million tokens.
	maxTextBytes = 16 << 20
	maxWordBytes = 1 << 20
	// MaxSchemaBytes is for a response's schema, which is no part of the prompt.
	MaxSchemaBytes = 4 << 20

	maxMessages = 1 << 15
	maxTools    = 4096
	// maxTurnCalls bounds the search for each call's result.
	maxTurnCalls = 1024

	usualTokenBytes = 4
)

// CheckText refuses texts that are too much to tokenize, or that together are far from fitting a context.
// It costs about as much as the context's worth of text, however long they are. A contextSize of 0 stands for none.
func CheckText(vocab *llama.Vocab, contextSize int, texts ...string) error {
	size := 0
	for _, text := range texts {
		size += len(text)
	}
	if err := checkTextSize(size, contextSize); err != nil {
		return err
	}
	for _, text := range texts {
		if word := longestWord(text); word > maxWordBytes {
			return tooMuch(size, contextSize, "the text has a word of %d bytes, and the limit is %d MiB", word, maxWordBytes>>20)
		}
	}
	// An agent that has outgrown the context in the usual way is told the exact count.
	const sampleBytes = 32 << 10
	if contextSize == 0 || size <= max(2*usualTokenBytes*contextSize, 4*sampleBytes) {
		return nil
	}
	// A cut adds fewer tokens than this.
	const tokensPerCut = 8
	tokens, sampled := 0, 0
	for _, text := range texts {
		for text != "" {
			sample := text[:min(len(text), sampleBytes)]
			more, err := vocab.Tokenize(sample, llama.TokenizeOptions{ParseControl: true})
			if text, tokens, sampled = text[len(sample):], tokens+len(more), sampled+len(sample); text != "" {
				tokens -= tokensPerCut
			}
			if err == nil && tokens >= contextSize {
				return fault.Overflow(tokens*size/sampled, contextSize)
			}
		}
	}
	return nil
}

func checkTextSize(size, contextSize int) error {
	if size > maxTextBytes {
		return tooMuch(size, contextSize, "the text has %d bytes, and the limit is %d MiB", size, maxTextBytes>>20)
	}
	return nil
}

// tooMuch is an overflow if the text looks like one.
func tooMuch(size, contextSize int, format string, args ...any) error {
	return fault.OverflowOr(fault.Invalid(format, args...), size/usualTokenBytes, contextSize)
}

// longestWord looks only where a word that breaks the limit must be, so it is exact only for such a word.
func longestWord(text string) (longest int) {
	endsWord := func(char rune) bool { return !unicode.IsLetter(char) }
	for at := maxWordBytes; at < len(text); at += maxWordBytes {
		for back := 1; back < utf8.UTFMax && !utf8.RuneStart(text[at]); back++ {
			at--
		}
		start := len(strings.TrimRightFunc(text[:at], unicode.IsLetter))
		length := strings.IndexFunc(text[at:], endsWord)
		if length < 0 {
			return max(longest, len(text)-start)
		}
		at += length
		longest = max(longest, at-start)
	}
	return longest
}

// CheckSize refuses a conversation that is too much to render.
func (c Conversation) CheckSize() error {
	size, turnCalls, spoken := len(c.Variables), 0, 0
	for _, m := range c.Messages {
		size += len(m.Text) + len(m.Reasoning) + len(m.CallID)
		for _, call := range m.Calls {
			size += len(call.ID) + len(call.Name) + len(call.Arguments)
		}
		if m.Role != Assistant {
			turnCalls, spoken = 0, spoken+min(1, len(m.Text))
		}
		if turnCalls += len(m.Calls); turnCalls > maxTurnCalls {
			return fault.Invalid("an assistant's turn has more than %d tool calls", maxTurnCalls)
		}
	}
	for _, tool := range c.Tools {
		size += len(tool.Name) + len(tool.Description) + len(tool.Parameters)
	}
	switch {
	case c.ContextSize > 0 && spoken >= c.ContextSize:
		// Each takes a token at the least, and some templates are slow on many.
		return fault.Overflow(spoken+size/usualTokenBytes, c.ContextSize)
	case len(c.Messages) > maxMessages:
		return tooMuch(size, c.ContextSize, "the conversation has %d messages, and the limit is %d", len(c.Messages), maxMessages)
	case max(len(c.Tools), len(c.AllowedTools)) > maxTools:
		return fault.Invalid("the request has more than %d tools", maxTools)
	case len(c.Schema) > MaxSchemaBytes:
		return fault.Invalid("the JSON schema is over %d MiB", MaxSchemaBytes>>20)
	}
	return checkTextSize(size, c.ContextSize)
}
