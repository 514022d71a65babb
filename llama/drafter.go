package llama

import (
	"cmp"
	"errors"
	"fmt"
)

// draftWindow is the most tokens of a conversation that a draft model sees. Its state is not cached,
// so with the whole of a long conversation it would undo what a hit has saved.
const (
	draftWindow = 4096
	// largestDraftPool narrows the window where there are many sequences.
	largestDraftPool = 8 * draftWindow
)

// Drafter guesses the next tokens of a context's sequences with a small model. One goroutine uses it at a time.
type Drafter struct {
	context *Context
	picker  draftPicker
	window  int
	seqs    []draftSequence
}

// draftSequence holds the tokens of a conversation from start on.
type draftSequence struct {
	start  int
	tokens []Token
}

// NewDrafter drafts for a context of another model. Of the options it takes the threads, the KV types and any batch size.
// A draft ends before a token to which the model gives less than minChance.
func (m *Model) NewDrafter(target *Context, options ContextOptions, minChance float64) (*Drafter, error) {
	if err := checkSameTokens(m.vocab, target.vocab); err != nil {
		return nil, err
	}
	shape := target.shape
	window := min(draftWindow, largestDraftPool/shape.Slots, shape.SequenceSize)
	context, err := m.NewContext(ContextOptions{
		Size: shape.Slots * window, Slots: shape.Slots, BatchSize: cmp.Or(options.BatchSize, shape.BatchSize), FullWindow: true,
		Threads: options.Threads, BatchThreads: options.BatchThreads, Workers: options.Workers, BatchWorkers: options.BatchWorkers,
		FlashAttention: options.FlashAttention, KeyType: options.KeyType, ValueType: options.ValueType,
	})
	if err != nil {
		return nil, err
	}
	if context.shape.EncoderOnly {
		context.Close()
		return nil, errors.New("it can only embed")
	}
	if context.shape.WholeState {
		context.Close()
		return nil, errors.New("its architecture cannot take a draft back")
	}
	return &Drafter{
		context: context, picker: newDraftPicker(m.vocab, target.vocab, minChance),
		window: min(window, context.shape.SequenceSize), seqs: make([]draftSequence, shape.Slots),
	}, nil
}

// checkSameTokens lets control tokens and padding differ, as they do within a family of models.
func checkSameTokens(draft, target *Vocab) error {
	const mostPadding = 512
	if gap := draft.Size() - target.Size(); max(gap, -gap) > mostPadding {
		return fmt.Errorf("its vocabulary has %d tokens, and the model's %d", draft.Size(), target.Size())
	}
	special := func(v *Vocab, token Token) bool {
		return v.IsControl(token) || v.IsUserDefined(token) || v.Piece(token) == ""
	}
	for token := range Token(min(draft.Size(), target.Size())) {
		if draft.Piece(token) != target.Piece(token) && !special(draft, token) && !special(target, token) {
			return fmt.Errorf("its token %d is %q, and the model's %q", token, draft.Piece(token), target.Piece(token))
		}
	}
	return nil
}

// Close frees the drafter.
func (d *Drafter) Close() { d.context.Close() }

// Forget drops what the drafter knows of a sequence.
func (d *Drafter) Forget(seq int) {
	d.context.Clear(seq)
	d.seqs[seq] = draftSequence{tokens: d.seqs[seq].tokens[:0]}
}

// CatchUp reads at most one batch of a conversation, and reports whether Draft can go on from there.
func (d *Drafter) CatchUp(seq int, conversation []Token, draftLength int) (bool, error) {
	const readByDraft = 32
	s, shape, window := &d.seqs[seq], d.context.shape, d.window
	if seen := len(conversation) - s.start; seen+draftLength > window || seen < min(len(conversation), window/2) {
		d.Forget(seq)
		s.start = max(0, len(conversation)-window/2)
	}
	wanted := conversation[s.start:]
	keep := 0
	for keep < min(len(s.tokens), len(wanted)-1) && s.tokens[keep] == d.picker.known(wanted[keep]) {
		keep++
	}
	if keep < len(s.tokens) {
		if !d.context.Resumable(seq, keep) {
			keep = 0
		}
		d.context.remove(seq, keep, toEnd)
		s.tokens = s.tokens[:keep]
	}
	if len(wanted)-keep <= min(readByDraft, shape.BatchSize) {
		return len(wanted)+draftLength <= window, nil
	}
	end := min(len(wanted)-1, keep+shape.BatchSize)
	err := d.read(seq, wanted[keep:end], false)
	return err == nil && end == len(wanted)-1 && len(wanted)+draftLength <= window, err
}

// Draft fills draft, or its start, with what may follow a conversation with which it has caught up.
func (d *Drafter) Draft(seq int, conversation, draft []Token) ([]Token, error) {
	s := &d.seqs[seq]
	if err := d.read(seq, conversation[s.start+len(s.tokens):], true); err != nil {
		return nil, err
	}
	read := len(s.tokens)
	d.context.mark(seq, read)
	var err error
	n := 0
	for ; n < len(draft); n++ {
		if n > 0 {
			if err = d.read(seq, draft[n-1:n], true); err != nil {
				break
			}
		}
		if draft[n] = d.picker.pick(d.context.Logits(0)); draft[n] == NoToken {
			break
		}
	}
	if d.context.shape.Recurrent && err == nil {
		err = d.context.revert(seq)
		s.tokens = s.tokens[:read]
	}
	d.context.unmark()
	if err != nil {
		d.Forget(seq)
	}
	return draft[:n], err
}

// read appends tokens to a sequence.
func (d *Drafter) read(seq int, tokens []Token, wantLogits bool) error {
	s := &d.seqs[seq]
	pos := len(s.tokens)
	for _, token := range tokens {
		s.tokens = append(s.tokens, d.picker.known(token))
	}
	err := d.context.Decode([]Span{{Seq: seq, Pos: pos, Tokens: s.tokens[pos:], WantLogits: wantLogits}})
	if err != nil {
		d.Forget(seq)
	}
	return err
}
