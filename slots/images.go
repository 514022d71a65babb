package slots

import (
	"errors"
	"slices"

	"simmer/llama"
)

// checkImages makes sure that each negative token belongs to an image. It returns how many more cells than tokens they take.
func checkImages(r Request) (extraCells int, err error) {
	text := 0
	for _, placed := range r.Images {
		tokens := placed.Image.Tokens()
		if placed.At < text || placed.At+len(tokens) > len(r.Prompt) || !slices.Equal(r.Prompt[placed.At:][:len(tokens)], tokens) ||
			slices.ContainsFunc(r.Prompt[text:placed.At], llama.IsImageToken) {
			return 0, errImages
		}
		text, extraCells = placed.At+len(tokens), extraCells+placed.Image.Cells()-len(tokens)
	}
	if slices.ContainsFunc(r.Prompt[text:], llama.IsImageToken) {
		return 0, errImages
	}
	return extraCells, nil
}

var errImages = errors.New("the prompt's images are not where its tokens say")

// nextImage returns the first image that does not end by pos.
func (j *job) nextImage(pos int) (llama.PlacedImage, bool) {
	for _, placed := range j.Images {
		if placed.At+len(placed.Image.Tokens()) > pos {
			return placed, true
		}
	}
	return llama.PlacedImage{}, false
}

// outsideImages moves a position within an image to its start: an image is decoded whole or not at all.
func (j *job) outsideImages(pos int) int {
	if placed, found := j.nextImage(pos); found {
		return min(pos, placed.At)
	}
	return pos
}

// stepImage decodes one image that a slot has reached, in a batch of its own.
func (s *Scheduler) stepImage() {
	for _, slot := range s.pool {
		if !s.mayDecode(slot) {
			continue
		}
		if placed, found := slot.job.nextImage(len(slot.tokens)); found && placed.At == len(slot.tokens) {
			s.decodeImage(slot, placed)
			return
		}
	}
}

func (s *Scheduler) decodeImage(slot *slot, placed llama.PlacedImage) {
	j := slot.job
	// Running out of room half way would waste the encoding.
	for s.pool.cells()+placed.Image.Cells() > s.shape.PoolSize && s.evictIdle() {
	}
	err := s.engine.Adapt(s.adapters)
	if err == nil {
		err = s.engine.DecodeImage(slot.id, placed.At, placed.Image)
	}
	switch {
	case errors.Is(err, llama.ErrNoRoom) && (s.pool.running() > 1 || s.pool.cheapest(holdsState) != nil):
		s.restart(slot, s.shape.SequenceSize)
		return
	case err != nil:
		s.fail(err, slot)
		return
	}
	slot.tokens = append(slot.tokens, placed.Image.Tokens()...)
	s.countPrefill(slot, placed.Image.Cells())
	if s.takeCheckpoints(slot); len(slot.tokens) == len(j.tokens) {
		s.finish(slot, nil)
	}
}
