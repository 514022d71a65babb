package testkit

import (
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Header is the metadata of a GGUF file. A value is a uint32, int32, float32, bool or string, or a slice of one of them.
type Header map[string]any

// Shapes gives the dimensions of each tensor, the innermost first.
type Shapes map[string][]uint64

const ggufAlignment = 32

// WriteGGUF returns the path of a new file, whose tensors hold seeded random numbers.
func WriteGGUF(t testing.TB, header Header, tensors Shapes) string {
	const version, f32Tensor = uint32(3), uint32(0)
	file := header.appendTo(t, appendValues(t, []byte("GGUF"), version, uint64(len(tensors)), uint64(len(header))))
	var data []byte
	random := Rand(1)
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		shape, size := tensors[name], uint64(1)
		file = appendValues(t, file, name, uint32(len(shape)), shape, f32Tensor, uint64(len(data)))
		for _, dimension := range shape {
			size *= dimension
		}
		values := make([]float32, size)
		for i := range values {
			values[i] = random.Float32() - 0.5
		}
		data = aligned(appendValues(t, data, values))
	}
	return writeTemporary(t, append(aligned(file), data...))
}

// WithHeader returns the path of a copy of a model that has further metadata. Unlike an override, that may be an array.
func WithHeader(t testing.TB, path string, further Header) string {
	const countAt, keysAt, fillerKey = 16, 24, "test.filler"
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	// The tensors must stay aligned.
	added := further.appendTo(t, nil)
	unpadded := Header{fillerKey: ""}.appendTo(t, slices.Clone(added))
	added = Header{fillerKey: string(make([]byte, len(aligned(unpadded))-len(unpadded)))}.appendTo(t, added)
	binary.LittleEndian.PutUint64(file[countAt:], binary.LittleEndian.Uint64(file[countAt:])+uint64(len(further))+1)
	return writeTemporary(t, slices.Insert(file, keysAt, added...))
}

func (h Header) appendTo(t testing.TB, file []byte) []byte {
	const u32, i32, f32, boolean, text, array = uint32(4), uint32(5), uint32(6), uint32(7), uint32(8), uint32(9)
	for _, key := range slices.Sorted(maps.Keys(h)) {
		var kind []any
		switch value := h[key].(type) {
		case uint32:
			kind = []any{u32}
		case int32:
			kind = []any{i32}
		case float32:
			kind = []any{f32}
		case bool:
			kind = []any{boolean}
		case string:
			kind = []any{text}
		case []int32:
			kind = []any{array, i32, uint64(len(value))}
		case []float32:
			kind = []any{array, f32, uint64(len(value))}
		case []bool:
			kind = []any{array, boolean, uint64(len(value))}
		case []string:
			kind = []any{array, text, uint64(len(value))}
		default:
			t.Fatalf("%s cannot be a %T", key, value)
		}
		file = appendValues(t, file, slices.Concat([]any{key}, kind, []any{h[key]})...)
	}
	return file
}

func appendValues(t testing.TB, file []byte, values ...any) []byte {
	for _, value := range values {
		switch value := value.(type) {
		case string:
			file = append(binary.LittleEndian.AppendUint64(file, uint64(len(value))), value...)
		case []string:
			for _, text := range value {
				file = appendValues(t, file, text)
			}
		default:
			var err error
			file, err = binary.Append(file, binary.LittleEndian, value)
			require.NoError(t, err)
		}
	}
	return file
}

func aligned(data []byte) []byte { return append(data, make([]byte, -len(data)&(ggufAlignment-1))...) }

func writeTemporary(t testing.TB, file []byte) string {
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, os.WriteFile(path, file, 0o600))
	return path
}
