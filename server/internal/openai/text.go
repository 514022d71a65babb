package openai

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"simmer/server/internal/fault"
	"simmer/server/internal/generate"
	"simmer/server/internal/input"
	"simmer/server/internal/jsonvalue"
	"simmer/server/internal/wire"
)

type textRequest struct {
	generate.Params
	Prompt         input.Prompts  `json:"prompt"`
	Alternatives   alternatives   `json:"logprobs"`
	ResponseFormat responseFormat `json:"response_format"`

	// Refused where they would change the answer.
	Echo   bool   `json:"echo"`
	BestOf int    `json:"best_of"`
	Suffix string `json:"suffix"`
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
		for _, value := range token.Bytes {
			if utf8.RuneStart(byte(value)) {
				*offset++
			}
		}
	}
	return t
}

// TextCompletion continues one prompt or several.
func TextCompletion(completer *generate.Completer, reply *wire.Reply, r *http.Request) error {
	q := textRequest{Params: completer.NewParams()}
	if err := wire.Decode(r, &q); err != nil {
		return err
	}
	q.Logprobs, q.TopLogprobs = q.Alternatives.wanted, cmp.Or(q.TopLogprobs, q.Alternatives.count)
	schema, err := q.ResponseFormat.schema()
	if err != nil {
		return err
	}
	if schema != nil && !jsonvalue.Given(q.JSONSchema) {
		q.JSONSchema = schema
	}
	if err := completer.Resolve(&q.Params); err != nil {
		return err
	}
	switch {
	case q.Echo:
		return fault.Invalid("echo is not supported: neither the prompt nor its log-probabilities are returned")
	case q.Suffix != "":
		return fault.Invalid("suffix is not supported: send input_prefix and input_suffix to /infill")
	case q.BestOf > q.Choices:
		return fault.Invalid("best_of must not be more than n")
	}
	prompts, err := completer.PlainPrompts(r.Context(), q.Prompt, q.Params)
	if err != nil {
		return err
	}
	head, count := newCompletion(completer.Model, "text_completion"), len(prompts)*q.Choices
	if q.Stream {
		stream := newStream(reply, head, count, false)
		answers, err := completer.GenerateAll(r.Context(), prompts, q.Params, stream.sendText)
		if err != nil {
			return err
		}
		return stream.finish(answers)
	}
	texts, gathered := make([]strings.Builder, count), make([]logprobs, count)
	answers, err := completer.GenerateAll(r.Context(), prompts, q.Params, func(event generate.Event) error {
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

func (s *stream) sendText(event generate.Event) error {
	var gathered logprobs
	gathered.add(event)
	next := textChoice{Text: event.Text, Index: event.Index, Logprobs: gathered.forText(&s.offsets[event.Index])}
	switch event.Kind {
	case generate.Generated, generate.Prefilled, generate.Waiting:
		return s.reply.Event("", s.head.during(event).with(next))
	case generate.Finished:
		next.FinishReason = new(finishReasons[event.Choice.Stop])
		return s.endChoice(*event.Choice, next)
	}
	return nil
}
