package slotfile

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

// After its magic and version, a file of llama-server's has a list of 32-bit words, and then the engine's state.
// The state is never read: it has no checksum, and the engine accepts most damage to it.
//
// Before 1.0 the words were the tokens. Since then they are packedMark, packedVersion, the list of tokens, the list of
// the positions at which images or sounds begin, and a description of each of those.
const (
	foreignMagic  = "qsgg"
	packedVersion = 1
	// noToken is packedMark, and also fills the positions of an image.
	noToken    = -1
	packedMark = noToken
)

// readForeign returns the tokens up to the first image, which cannot be computed again from them.
func readForeign(file io.Reader) ([]int32, error) {
	words, err := readList(file)
	switch {
	case err != nil || len(words) == 0 || words[0] != packedMark:
		return words, err
	case len(words) < 2:
		return nil, errCut
	case words[1] != packedVersion:
		return nil, fmt.Errorf("it is damaged, or from a later llama-server: its tokens have format version %d", words[1])
	}
	tokens, words, hasTokens := cutList(words[2:])
	images, descriptions, hasImages := cutList(words)
	if !hasTokens || !hasImages || (len(images) == 0) != (len(descriptions) == 0) {
		return nil, errCut
	}
	switch gap := slices.Index(tokens, noToken); {
	case gap < 0 && len(images) == 0:
		return tokens, nil
	case gap >= 0 && len(images) > 0 && int(images[0]) == gap:
		return tokens[:gap], nil
	}
	return nil, errors.New("it is damaged: its images are out of place")
}

// cutList takes a count, and that many words, off the front.
func cutList(words []int32) (list, rest []int32, found bool) {
	if len(words) == 0 || words[0] < 0 || int(words[0]) > len(words)-1 {
		return nil, nil, false
	}
	return words[1 : 1+words[0]], words[1+words[0]:], true
}
