package draft

import (
	"log/slog"

	"simmer/llama"
)

// Head is the part of llama.Head that drafts. Tests stand in for it.
type Head interface {
	LongestDraft() int
	Draft(drafts []llama.HeadDraft, length int) error
}

// headSource asks the model's draft head. Its state follows the pool's by itself.
type headSource struct {
	learner
	head   Head
	log    *slog.Logger
	drafts []llama.HeadDraft
	warned bool
}

func (h *headSource) guess(streams []*stream) bool {
	h.drafts = h.drafts[:0]
	length := 0
	for _, s := range streams {
		last := len(s.Tokens) - 1
		h.drafts = append(h.drafts, llama.HeadDraft{Seq: s.Seq, Pos: last, Last: s.Tokens[last], Tokens: s.guess})
		length = max(length, s.asked)
	}
	err := h.head.Draft(h.drafts, length)
	if err != nil && !h.warned {
		h.warned = true
		h.log.Warn("the draft head failed, and the reply goes on without it", "cause", err)
	}
	for i, s := range streams {
		s.guess = h.drafts[i].Tokens
	}
	return err == nil
}
