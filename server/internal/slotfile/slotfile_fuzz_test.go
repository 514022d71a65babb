package slotfile

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Only what Encode writes is read, with marks that lie in its tokens, and any damage to that is noticed.
// The checksum is added here, so that the fuzzer gets past it.
func FuzzRead(f *testing.F) {
	for _, s := range []Slot{{}, {Tokens: []int32{5, 6, 7}, Marks: []int32{0, 3}, Model: ModelID{1}}, {Marks: []int32{1}}} {
		file := s.Encode()
		f.Add(file[:len(file)-sha256.Size], uint16(9), uint8(1))
	}
	f.Add([]byte(foreignMagic+"\x02\x00\x00\x00\x01\x00\x00\x00\x07\x00\x00\x00state"), uint16(0), uint8(0))
	f.Add(appendList([]byte(foreignMagic+"\x04\x00\x00\x00"), []int32{packedMark, packedVersion, 3, 7, noToken, 8, 1, 1, 0}), uint16(0), uint8(0))
	f.Fuzz(func(t *testing.T, body []byte, place uint16, flip uint8) {
		sum := sha256.Sum256(body)
		file := slices.Concat(body, sum[:])
		s, err := Read(bytes.NewReader(file))
		if err != nil {
			return
		}
		if s.Foreign {
			list := appendList(nil, s.Tokens)
			packed := bytes.HasPrefix(file[12:], appendList(nil, []int32{packedMark, packedVersion})[4:])
			require.True(t, !packed && bytes.HasPrefix(file[8:], list) || packed && bytes.HasPrefix(file[24:], list[4:]))
			require.Equal(t, Slot{Foreign: true, Tokens: s.Tokens}, s)
			return
		}
		require.Equal(t, file, s.Encode())
		require.True(t, slices.IsSorted(slices.Concat([]int32{0}, s.Marks, []int32{int32(len(s.Tokens))})), s.Marks)

		at, flipped := int(place)%len(file), slices.Clone(file)
		flipped[at] ^= max(flip, 1)
		for _, damaged := range [][]byte{flipped, file[:at], append(file, flip)} {
			_, err := Read(bytes.NewReader(damaged))
			require.Error(t, err)
		}
	})
}
