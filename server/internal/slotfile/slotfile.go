// Package slotfile reads and writes saved slots. docs/formats.md has the format.
package slotfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	magic   = "SIMS"
	version = 1
	// maxTokens is far beyond any context, and bounds what a damaged count can allocate.
	maxTokens = 1 << 24
)

// ModelID tells models apart.
type ModelID [sha256.Size]byte

// Slot is a saved slot.
type Slot struct {
	Tokens []int32
	// Foreign means that llama-server saved it, so that it has only Tokens.
	Foreign bool
	Model   ModelID
	Marks   []int32
	// Owner stands for the API key that saved it, and is zero if there was none.
	Owner [sha256.Size]byte
}

// Identify hashes a model file's size and both its ends: the header and some weights. It does not depend on the engine.
func Identify(path string) (ModelID, error) {
	const sample = 1 << 20
	file, err := os.Open(path)
	if err != nil {
		return ModelID{}, err
	}
	defer func() { _ = file.Close() }()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return ModelID{}, err
	}
	digest := sha256.New()
	_, err = io.Copy(digest, io.MultiReader(
		bytes.NewReader(binary.LittleEndian.AppendUint64(nil, uint64(size))),
		io.NewSectionReader(file, 0, sample), io.NewSectionReader(file, max(0, size-sample), sample),
	))
	return ModelID(digest.Sum(nil)), err
}

// Encode returns the bytes of a file.
func (s Slot) Encode() []byte {
	data := binary.LittleEndian.AppendUint32([]byte(magic), version)
	data = slices.Concat(appendList(appendList(data, s.Tokens), s.Marks), s.Model[:], s.Owner[:])
	sum := sha256.Sum256(data)
	return append(data, sum[:]...)
}

func appendList(data []byte, list []int32) []byte {
	data = binary.LittleEndian.AppendUint32(data, uint32(len(list)))
	for _, n := range list {
		data = binary.LittleEndian.AppendUint32(data, uint32(n))
	}
	return data
}

// Recognizes reports whether a file begins as a saved slot does, be it damaged or llama-server's.
func Recognizes(file io.Reader) (bool, error) {
	start, err := io.ReadAll(io.LimitReader(file, int64(len(magic))))
	return string(start) == magic || string(start) == foreignMagic, err
}

var errCut = errors.New("it is cut off or damaged")

// Read reads a file of Simmer's, or the tokens at the start of one of llama-server's.
func Read(file io.Reader) (s Slot, err error) {
	digest := sha256.New()
	hashed := io.TeeReader(file, digest)
	var head struct {
		Magic   [4]byte
		Version uint32
	}
	if binary.Read(hashed, binary.LittleEndian, &head) != nil {
		return s, errCut
	}
	switch {
	case string(head.Magic[:]) == foreignMagic:
		s.Foreign = true
		s.Tokens, err = readForeign(file)
		return s, err
	case string(head.Magic[:]) != magic:
		return s, errors.New("it is not a saved slot")
	case head.Version != version:
		return s, fmt.Errorf("it is damaged, or from a later Simmer: its format version is %d", head.Version)
	}
	if s.Tokens, err = readList(hashed); err != nil {
		return s, err
	}
	if s.Marks, err = readList(hashed); err != nil {
		return s, err
	}
	if binary.Read(hashed, binary.LittleEndian, &s.Model) != nil || binary.Read(hashed, binary.LittleEndian, &s.Owner) != nil {
		return s, errCut
	}
	if sum, err := io.ReadAll(io.LimitReader(file, sha256.Size+1)); err != nil || !bytes.Equal(sum, digest.Sum(nil)) {
		return s, errors.New("it is damaged: its checksum is wrong")
	}
	if !slices.IsSorted(s.Marks) || len(s.Marks) > 0 && (s.Marks[0] < 0 || int(s.Marks[len(s.Marks)-1]) > len(s.Tokens)) {
		return s, errors.New("it is damaged: its marks are out of place")
	}
	return s, nil
}

func readList(r io.Reader) ([]int32, error) {
	var count uint32
	if binary.Read(r, binary.LittleEndian, &count) != nil || count > maxTokens {
		return nil, errCut
	}
	list := make([]int32, count)
	if count > 0 && binary.Read(r, binary.LittleEndian, list) != nil {
		return nil, errCut
	}
	return list, nil
}
