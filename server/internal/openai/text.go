package openai

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"simmer/server/internal/infer"
	"simmer/server/internal/wire"
)

type textRequest struct {
	infer.Params
	Prompt       infer.Prompts `json:"prompt"`
	Alternatives alternatives  `json:"logprobs"`

	// Refused where they would change the answer.
	Echo   bool `json:"echo"`
	BestOf int  `json:"best_of"`
}

// alternatives is a number of top_logprobs. Clients that are used to chat send true or false.
type alternatives struct {
	wanted bool
	count  int
}

func (a *alternatives) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	switch kind := d.PeekKind(); kind {
	case 't', 'f', 'n':
		a.wanted = kind == 't'
		return d.SkipValue()
	default:
		a.wanted = true
		return json.UnmarshalDecode(d, &a.count)
	}
}

type textChoice struct {
	Text         string        `json:"text"`
	Index        int           `json:"index"`
	Logprobs     *textLogprobs `json:"logprobs"`
	FinishReason *string       `json:"finish_reason"`
}

// textLogprobs has OpenAI's columns beside llama-server's list.
type textLogprobs struct {
	logprobs
	Tokens  []string             `json:"tokens"`
	Chosen  []float32            `json:"token_logprobs"`
	Top     []map[string]float32 `json:"top_logprobs"`
	Offsets []int                `json:"text_offset"`
}

// forText advances offset, the characters of the choice so far. It is nil without log-probabilities.
func (l logprobs) forText(offset *int) *textLogprobs {
	if len(l.Content) == 0 {
		return nil
	}
	t := &textLogprobs{logprobs: l}
	for _, token := range l.Content {
		top := map[string]float32{}
		// Of tokens with one spelling, the likeliest stays.
		for _, other := range slices.Backward(token.Top) {
			top[string([]rune(other.Token))] = other.Logprob
		}
		top[string([]rune(token.Token))] = token.Logprob.Logprob
		t.Tokens, t.Chosen = append(t.Tokens, token.Token), append(t.Chosen, token.Logprob.Logprob)
		t.Top, t.Offsets = append(t.Top, top), append(t.Offsets, *offset)
		for _, b := range token.Bytes {
			if utf8.RuneStart(byte(b)) {
				*offset++
			}
		}
	}
	return t
}

// TextCompletion continues one prompt or several.
func TextCompletion(b *infer.Backend, reply *wire.Reply, r *http.Request) error {
	q := textRequest{Params: b.NewParams()}
	if err := wire.Decode(r, &q); err != nil {
		return err
	}
	q.Logprobs, q.TopLogprobs = q.Alternatives.wanted, cmp.Or(q.TopLogprobs, q.Alternatives.count)
	if err := b.Resolve(&q.Params); err != nil {
		return err
	}
	switch {
	case q.Echo:
		return wire.Invalid("echo is not supported: neither the prompt nor its log-probabilities are returned")
	case q.BestOf > q.Choices:
		return wire.Invalid("best_of must not be more than n")
	}
	prompts, err := b.PlainPrompts(r.Context(), q.Prompt, q.Params)
	if err != nil {
		return err
	}
	head, count := newCompletion(b, "text_completion"), len(prompts)*q.Choices
	if q.Stream {
		stream := newStream(reply, head, count, false)
		answers, err := b.GenerateAll(r.Context(), prompts, q.Params, stream.sendText)
		if err != nil {
			return err
		}
		return stream.finish(answers)
	}
	texts, gathered := make([]strings.Builder, count), make([]logprobs, count)
	answers, err := b.GenerateAll(r.Context(), prompts, q.Params, func(event infer.Event) error {
		texts[event.Index].WriteString(event.Text)
		gathered[event.Index].add(event)
		return nil
	})
	if err != nil {
		return err
	}
	choices := make([]any, count)
	for i, answer := range answers {
		choices[i] = textChoice{Text: texts[i].String(), Index: i, Logprobs: gathered[i].forText(new(0)), FinishReason: new(finishReasons[answer.Stop])}
	}
	return reply.JSON(head.accounted(answers).verbose(answers[0]).with(choices...))
}

func (s *stream) sendText(event infer.Event) error {
	var gathered logprobs
	gathered.add(event)
	next := textChoice{Text: event.Text, Index: event.Index, Logprobs: gathered.forText(&s.offsets[event.Index])}
	switch event.Kind {
	case infer.Generated, infer.Prefilled, infer.Waiting:
		return s.reply.Event("", s.head.during(event).with(next))
	case infer.Finished:
		next.FinishReason = new(finishReasons[event.Choice.Stop])
		return s.endChoice(*event.Choice, next)
	}
	return nil
}
