package testkit

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"testing"

	"github.com/stretchr/testify/require"
)

// Picture returns squares whose colours depend on the seed.
func Picture(seed uint64, width, height int) *image.NRGBA {
	const side = 16
	random, picture := Rand(seed), image.NewNRGBA(image.Rect(0, 0, width, height))
	for y := 0; y < height; y += side {
		for x := 0; x < width; x += side {
			bits := random.Uint32()
			fill := image.NewUniform(color.NRGBA{uint8(bits), uint8(bits >> 8), uint8(bits >> 16), 255})
			draw.Draw(picture, image.Rect(x, y, x+side, y+side), fill, image.Point{}, draw.Src)
		}
	}
	return picture
}

// PNG returns the file of a Picture.
func PNG(t testing.TB, seed uint64, width, height int) []byte {
	t.Helper()
	var file bytes.Buffer
	require.NoError(t, png.Encode(&file, Picture(seed, width, height)))
	return file.Bytes()
}

// ScalingProjector returns the path of a projector for the dense test model. Like Gemma 4's, it
// takes images of several sizes, each in one batch. A token covers 12 by 12 pixels.
func ScalingProjector(t testing.TB) string {
	const width, modelWidth, patchValues, positions = 32, 64, 12 * 12 * 3, 512
	return WriteGGUF(t, Header{
		"general.architecture": "clip", "clip.has_vision_encoder": true, "clip.projector_type": "gemma4uv",
		"clip.vision.image_size": uint32(96), "clip.vision.patch_size": uint32(4), "clip.vision.projection_dim": uint32(modelWidth),
		"clip.vision.embedding_length": uint32(width), "clip.vision.feed_forward_length": uint32(0), "clip.vision.block_count": uint32(0),
		"clip.vision.attention.head_count": uint32(1), "clip.vision.attention.layer_norm_epsilon": float32(1e-6),
		"clip.vision.image_mean": []float32{0, 0, 0}, "clip.vision.image_std": []float32{1, 1, 1},
	}, Shapes{
		"v.patch_embd.weight": {patchValues, width}, "v.patch_embd.bias": {width}, "v.position_embd.weight": {width, positions, 2},
		"v.patch_norm.1.weight": {patchValues}, "v.patch_norm.1.bias": {patchValues}, "v.patch_norm.2.weight": {width}, "v.patch_norm.2.bias": {width},
		"v.patch_norm.3.weight": {width}, "v.patch_norm.3.bias": {width}, "mm.input_projection.weight": {width, modelWidth},
	})
}

// DataURL returns a URL that holds an image file.
func DataURL(file []byte) string {
	return "data:image/png;base64," + base64.StdEncoding.EncodeToString(file)
}

// EachVisionKind runs a subtest for each kind of memory with a projector, and for those with M-RoPE.
func EachVisionKind(t *testing.T, test func(t *testing.T, kind, projectorPath string)) {
	t.Helper()
	EachKind(t, func(t *testing.T, kind string) { test(t, kind, Model(t, "projector")) })
	for _, kind := range []string{"qwen2vl", "qwen35"} {
		t.Run(kind, func(t *testing.T) { test(t, kind, Model(t, "qwen2vl-projector")) })
	}
}
