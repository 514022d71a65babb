package llama

// #include "shim_media.h"
import "C"

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"unsafe"
)

// Image is a picture, or one tile of it, that a projector encodes in one piece. It needs no closing.
type Image struct {
	mediaPart
	projector *Projector
	key       fileKey
	file      []byte
	// index is among the file's parts, and tiles counts those that are images.
	index, tiles int
}

// PlacedImage is an image whose tokens start at a position of a prompt.
type PlacedImage struct {
	At    int
	Image *Image
}

// Tokens stand for the image in a prompt, one for each position. They are below NoToken, and
// drawn from a hash of the file, the changes to its pixels and the projector, so that comparing prompts compares images.
func (i *Image) Tokens() []Token { return i.tokens }

// IsImageToken reports whether a token of a prompt stands for a part of an image.
func IsImageToken(token Token) bool { return token < 0 }

// Cells is the image's room in the KV pool. Under M-RoPE that is more than its positions: all its cells have the first.
func (i *Image) Cells() int { return i.cells }

// FileBytes is the size of the file that the image keeps in memory, shared out among that file's tiles.
func (i *Image) FileBytes() int { return cap(i.file) / i.tiles }

// Fits returns an error if no context of this shape can decode the image.
func (i *Image) Fits(shape Shape) error {
	if i.bothWays && i.cells > shape.BatchSize {
		return fmt.Errorf("this model reads an image's %d tokens in one batch, and a batch has %d: raise -ub", i.cells, shape.BatchSize)
	}
	return nil
}

// fileKey names an image file. Its namespace keeps timing from telling what others have sent.
type fileKey struct {
	namespace string
	sum       [sha256.Size]byte
}

// mediaPart describes one of mtmd's chunks. One without cells is text.
type mediaPart struct {
	tokens []Token
	cells  int
	// bothWays means that the cells attend to later ones too.
	bothWays bool
}

func layoutBytes(key fileKey, parts []mediaPart) int {
	bytes := len(key.namespace) + len(parts)*int(unsafe.Sizeof(mediaPart{}))
	for _, part := range parts {
		bytes += 4 * cap(part.tokens)
	}
	return bytes
}

// Tokenize returns the tokens of an image file, with the text that the model expects around it and its
// tiles, and where the images are among them. It keeps file, which must not change.
func (p *Projector) Tokenize(namespace string, file []byte) (tokens []Token, images []PlacedImage, err error) {
	key := fileKey{namespace, sha256.Sum256(file)}
	parts, known := p.layouts.Get(key)
	if !known {
		resized, err := p.resize(key, file)
		if err != nil {
			return nil, nil, err
		}
		defer resized.release()
		if parts, err = p.layOut(key, resized); err != nil {
			return nil, nil, err
		}
		p.layouts.Put(key, parts)
	}
	for index, part := range parts {
		if part.cells > 0 {
			images = append(images, PlacedImage{len(tokens), &Image{part, p, key, file, index, 0}})
		}
		tokens = append(tokens, part.tokens...)
	}
	for _, placed := range images {
		placed.Image.tiles = len(images)
	}
	return tokens, images, nil
}

// resize returns a reference, which the caller must release.
func (p *Projector) resize(key fileKey, file []byte) (*chunks, error) {
	if resized := p.resized.get(key); resized != nil {
		return resized, nil
	}
	p.resizing <- struct{}{}
	defer func() { <-p.resizing }()
	shown, err := decodePixels(file)
	if err != nil {
		return nil, err
	}
	size := shown.size
	resized := &chunks{c: C.shim_image_chunks(p.c, C.uint32_t(size.X), C.uint32_t(size.Y), cBytes(shown.rgb)), changes: shown.changes}
	if resized.c == nil {
		return nil, fmt.Errorf("the projector cannot take an image of %d by %d pixels: %w", size.X, size.Y, takeEngineError())
	}
	p.resized.add(key, resized)
	return resized, nil
}

func (p *Projector) layOut(key fileKey, resized *chunks) ([]mediaPart, error) {
	random := rand.NewChaCha8(sha256.Sum256(slices.Concat(key.sum[:], p.identity, resized.changes)))
	parts := make([]mediaPart, C.mtmd_input_chunks_size(resized.c))
	for i := range parts {
		chunk, part := C.mtmd_input_chunks_get(resized.c, C.size_t(i)), &parts[i]
		if C.mtmd_input_chunk_get_type(chunk) == C.MTMD_INPUT_CHUNK_TYPE_TEXT {
			var n C.size_t
			text := C.mtmd_input_chunk_get_tokens_text(chunk, &n)
			part.tokens = slices.Clone(unsafe.Slice((*Token)(text), n))
			if p.vocab.Check(part.tokens) != nil {
				return nil, errors.New("the projector is for another model: this one lacks the tokens around an image")
			}
			continue
		}
		part.cells, part.bothWays = int(C.mtmd_input_chunk_get_n_tokens(chunk)), bool(C.mtmd_decode_use_non_causal(p.c, chunk))
		if part.cells == 0 {
			return nil, errors.New("the image is too small for this projector")
		}
		part.tokens = make([]Token, C.mtmd_input_chunk_get_n_pos(chunk))
		for j := range part.tokens {
			part.tokens[j] = NoToken - 1 - Token(random.Uint64()%math.MaxInt32)
		}
	}
	return parts, nil
}

// DecodeImage encodes an image and appends it to a sequence, at pos. After any error, ErrNoRoom
// too, the sequence may hold a part of it and must be cleared. Earlier Logits are no longer valid.
func (c *Context) DecodeImage(seq, pos int, image *Image) error {
	if seq < 0 || seq >= c.shape.Sequences || pos < 0 || pos+len(image.tokens) > c.shape.SequenceSize || image.projector.vocab != c.vocab {
		return fmt.Errorf("cannot decode an image at position %d of sequence %d", pos, seq)
	}
	return c.decodeImage(seq, pos, image)
}

func (c *Context) decodeImage(seq, pos int, image *Image) error {
	if err := image.Fits(c.shape); err != nil {
		return err
	}
	resized, err := image.projector.resize(image.key, image.file)
	if err != nil {
		return err
	}
	defer resized.release()
	chunk := C.mtmd_input_chunks_get(resized.c, C.size_t(image.index))
	_ = takeEngineError()
	c.setEmbedding(false)
	switch status := C.shim_image_decode(c.c, image.projector.c, chunk, C.llama_seq_id(seq), C.llama_pos(pos), C.int32_t(c.shape.BatchSize)); status {
	case 0:
		return nil
	case 1:
		return ErrNoRoom
	default:
		return fmt.Errorf("decoding an image failed with status %d: %w", status, takeEngineError())
	}
}
