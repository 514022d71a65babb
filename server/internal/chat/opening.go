package chat

import (
	"cmp"
	"slices"
	"strings"

	"simmer/llama"
)

// roleOpeners are the tokens that tell the start of a user's message from that of a reply.
type roleOpeners struct {
	question, reply []llama.Token
	// beforeQuestion and afterQuestion are all the text that the template puts around a user's message.
	beforeQuestion, afterQuestion string
}

func (t *Template) findRoleOpeners(boundaries [2]boundary) roleOpeners {
	var found [2][]llama.Token
	for i, b := range boundaries {
		// Mistral's replies have no opening of their own: they follow [/INST].
		text := cmp.Or(strings.TrimLeft(b.opening, whiteSpace), strings.TrimLeft(b.closing, whiteSpace))
		found[i], _ = t.vocab.Tokenize(text, llama.TokenizeOptions{ParseControl: true})
	}
	distinct := CommonPrefix(found[0], found[1]) + 1
	for i, tokens := range found {
		switch {
		case distinct > len(tokens):
			return roleOpeners{}
		case isControl(t.vocab, tokens[0]):
			// What follows the role may differ between a past reply and the generation prompt.
			found[i] = tokens[:distinct]
		default:
			// The last token may merge with the message's text.
			found[i] = tokens[:max(distinct, len(tokens)-1)]
		}
	}
	return roleOpeners{
		question: found[1], reply: found[0], beforeQuestion: strings.Trim(cmp.Or(boundaries[1].opening, boundaries[1].closing), whiteSpace),
		afterQuestion: strings.Trim(cmp.Or(boundaries[0].closing, boundaries[0].opening), whiteSpace),
	}
}

// Opening returns a prompt up to the start of its first reply to a user, which all turns and branches
// of its conversation share. It is nil if the prompt has no such reply, as far as its tokens tell.
func (t *Template) Opening(tokens []llama.Token) []llama.Token {
	if reply := after(t.roles.reply, tokens, after(t.roles.question, tokens, 0)); reply >= 0 {
		return tokens[:reply]
	}
	return nil
}

// FirstTurns returns where a prompt's first user message, the reply to it, and the next reply begin. Those that it lacks are negative.
func (t *Template) FirstTurns(tokens []llama.Token) (question, reply, nextReply int) {
	question = after(t.roles.question, tokens, 0)
	reply = after(t.roles.reply, tokens, question)
	return question, reply, after(t.roles.reply, tokens, reply)
}

// after returns the end of the first opener from a position on. It is negative if there is none, or if from is.
func after(opener, tokens []llama.Token, from int) int {
	for at := from; from >= 0 && len(opener) > 0 && at+len(opener) <= len(tokens); at++ {
		if tokens[at] == opener[0] && slices.Equal(tokens[at:at+len(opener)], opener) {
			return at + len(opener)
		}
	}
	return -1
}

// FirstQuestion returns the text of at most limit tokens of a prompt's first user message, or of the prompt if it has none.
func (t *Template) FirstQuestion(tokens []llama.Token, limit int) string {
	if end := after(t.roles.question, tokens, 0); end >= 0 {
		at := end - len(t.roles.question)
		text := t.vocab.Text(slices.DeleteFunc(slices.Clone(tokens[at:min(len(tokens), at+limit)]), llama.IsImageToken))
		text, _, _ = strings.Cut(strings.TrimPrefix(strings.TrimLeft(text, whiteSpace), t.roles.beforeQuestion), t.roles.afterQuestion)
		return text
	}
	return t.vocab.Text(slices.DeleteFunc(slices.Clone(tokens[:min(len(tokens), limit)]), func(token llama.Token) bool {
		return llama.IsImageToken(token) || t.vocab.IsControl(token)
	}))
}
