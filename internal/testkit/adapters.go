package testkit

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// These are the sizes of the random-weight models.
const (
	Width       = 64
	layers      = 6
	feedForward = 128
)

type tensor struct {
	name  string
	shape []uint64
}

// LoRA writes a random adapter for a random-weight model of that architecture.
func LoRA(t testing.TB, architecture string, seed uint64) string {
	const rank = 4
	var tensors []tensor
	for layer := range layers {
		name := fmt.Sprintf("blk.%d.ffn_down.weight.lora_", layer)
		tensors = append(tensors, tensor{name + "a", []uint64{feedForward, rank}}, tensor{name + "b", []uint64{rank, Width}})
	}
	return writeGGUF(t, seed, tensors, "general.architecture", architecture, "general.type", "adapter", "adapter.type", "lora")
}

// ControlVector writes a random control vector for a random-weight model.
func ControlVector(t testing.TB, width, seed uint64) string {
	var tensors []tensor
	for layer := 1; layer < layers; layer++ {
		tensors = append(tensors, tensor{fmt.Sprint("direction.", layer), []uint64{width}})
	}
	return writeGGUF(t, seed, tensors, "general.architecture", "controlvector")
}

// Shard writes a file with random biases, which the dense model lacks and takes.
func Shard(t testing.TB, seed uint64) string {
	return writeGGUF(t, seed, []tensor{{"blk.0.ffn_down.bias", []uint64{Width}}, {"blk.1.ffn_down.bias", []uint64{Width}}})
}

// writeGGUF takes metadata as keys and values in turn. Each tensor's size must be a multiple of 8.
func writeGGUF(t testing.TB, seed uint64, tensors []tensor, metadata ...string) string {
	const version, stringType, f32Type, alignment = uint32(3), uint32(8), uint32(0), 32
	file := []byte("GGUF")
	put := func(values ...any) {
		for _, value := range values {
			var err error
			file, err = binary.Append(file, binary.LittleEndian, value)
			require.NoError(t, err)
		}
	}
	putText := func(text string) { put(uint64(len(text)), []byte(text)) }
	put(version, uint64(len(tensors)), uint64(len(metadata)/2))
	for i, text := range metadata {
		if putText(text); i%2 == 0 {
			put(stringType)
		}
	}
	var count uint64
	for _, tensor := range tensors {
		putText(tensor.name)
		put(uint32(len(tensor.shape)), tensor.shape, f32Type, 4*count)
		size := uint64(1)
		for _, n := range tensor.shape {
			size *= n
		}
		count += size
	}
	put(make([]byte, -len(file)&(alignment-1)))
	random := Rand(seed)
	for range count {
		put(float32(random.NormFloat64() / 3))
	}
	path := filepath.Join(t.TempDir(), "adapter.gguf")
	require.NoError(t, os.WriteFile(path, file, 0o600))
	return path
}
