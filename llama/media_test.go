package llama

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"image/gif"
	"image/jpeg"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/image/bmp"

	"simmer/internal/testkit"
)

// imageBench is an empty context with a projector.
type imageBench struct {
	bench
	projector *Projector
}

func newImageBench(t *testing.T, kind, projectorPath string, options ContextOptions) *imageBench {
	model := loadModel(t, kind)
	options.Threads = 1
	context, err := model.NewContext(options)
	require.NoError(t, err)
	t.Cleanup(context.Close)
	require.NoError(t, context.Warm())
	return &imageBench{bench{Context: context, t: t}, loadProjector(t, model, projectorPath, 256)}
}

func loadProjector(t *testing.T, model *Model, path string, maxTokens int) *Projector {
	projector, err := model.LoadProjector(path, ProjectorOptions{Threads: 1, MaxTokens: maxTokens})
	require.NoError(t, err)
	t.Cleanup(projector.Close)
	return projector
}

// show decodes a file with the text around it into an empty sequence, and returns where the image is.
func (b *imageBench) show(seq int, file []byte) (at, end int) {
	b.t.Helper()
	tokens, images, err := b.projector.Tokenize("", file)
	require.NoError(b.t, err)
	at, image := images[0].At, images[0].Image
	b.append(seq, 0, tokens[:at])
	require.NoError(b.t, b.DecodeImage(seq, at, image))
	after := at + len(image.Tokens())
	b.append(seq, after, tokens[after:])
	return at, len(tokens)
}

func TestAnImageSurvivesExportInBlocksThatCutIt(t *testing.T) {
	testkit.EachVisionKind(t, func(t *testing.T, kind, projectorPath string) {
		b := newImageBench(t, kind, projectorPath, ContextOptions{Size: 2048, BatchSize: 64})
		at, end := b.show(0, testkit.PNG(t, 1, 128, 96))
		cuts := []int{0, at + 2, at + 5, end}
		for i := range len(cuts) - 1 {
			block, err := b.Export(0, cuts[i], cuts[i+1], heap)
			require.NoError(t, err)
			require.NoError(t, b.Import(1, cuts[i], cuts[i+1], block))
		}
		if b.shape.NeedsCheckpoints() {
			checkpoint, err := b.Checkpoint(0, end, heap)
			require.NoError(t, err)
			require.NoError(t, b.Restore(1, checkpoint))
		}
		b.show(2, testkit.PNG(t, 2, 128, 96))
		next := []Token{300}
		cold := b.append(0, end, next)
		require.Less(t, testkit.Distance(cold, b.append(1, end, next)), testkit.Tolerance)
		require.Greater(t, testkit.Distance(cold, b.append(2, end, next)), testkit.Tolerance)
	})
}

func TestAnImagesTokensStandForItsFileAndItsProjector(t *testing.T) {
	model, path, file := loadModel(t, "dense"), testkit.Model(t, "projector"), testkit.PNG(t, 1, 64, 64)
	tokens := func(projector *Projector, file []byte) []Token {
		_, images, err := projector.Tokenize("", file)
		require.NoError(t, err)
		return images[0].Image.Tokens()
	}
	projector := loadProjector(t, model, path, 0)
	first := tokens(projector, file)
	require.Less(t, slices.Max(first), NoToken)
	require.Equal(t, first, tokens(loadProjector(t, model, path, 0), file))
	require.NotEqual(t, first[0], tokens(projector, testkit.PNG(t, 2, 64, 64))[0])
	require.NotEqual(t, first[0], tokens(loadProjector(t, model, path, 100), file)[0])
	require.NotEqual(t, first[0], tokens(loadProjector(t, model, testkit.Model(t, "qwen2vl-projector"), 0), file)[0])
}

func TestAKnownImageIsResizedOnlyIfItMustBeEncoded(t *testing.T) {
	b, file := newImageBench(t, "dense", testkit.Model(t, "projector"), ContextOptions{Size: 512}), testkit.PNG(t, 1, 64, 64)
	_, end := b.show(0, file)
	b.projector.resized.newest.Purge()
	_, _, err := b.projector.Tokenize("", file)
	require.NoError(t, err)
	require.Zero(t, b.projector.resized.newest.Len())
	b.show(1, file)
	require.Less(t, testkit.Distance(b.append(0, end, []Token{300}), b.append(1, end, []Token{300})), testkit.Tolerance)
}

func TestAnImageThatDoesNotFitLeavesTheContextRight(t *testing.T) {
	path, file := testkit.Model(t, "projector"), testkit.PNG(t, 1, 64, 64)
	decode := func(b *imageBench) error {
		_, images, err := b.projector.Tokenize("", file)
		require.NoError(t, err)
		return b.DecodeImage(1, 0, images[0].Image)
	}
	require.ErrorContains(t, decode(newImageBench(t, "dense", path, ContextOptions{Size: 256, BatchSize: 32})), "raise -ub")

	b, text := newImageBench(t, "dense", path, ContextOptions{Size: 256}), testkit.Tokens(testkit.Rand(1), 220)
	before := b.append(0, 0, text)
	require.ErrorIs(t, decode(b), ErrNoRoom)
	b.Clear(0)
	require.Less(t, testkit.Distance(before, b.append(0, 0, text)), testkit.Tolerance, "attention is causal again")
}

func TestAnImageIsScaledToTheBatchThatMustHoldIt(t *testing.T) {
	model, unified, file := loadModel(t, "dense"), testkit.ScalingProjector(t), testkit.PNG(t, 1, 240, 240)
	image := func(path string, options ProjectorOptions) *Image {
		options.Threads = 1
		projector, err := model.LoadProjector(path, options)
		require.NoError(t, err)
		t.Cleanup(projector.Close)
		_, images, err := projector.Tokenize("", file)
		require.NoError(t, err)
		return images[0].Image
	}
	whole := image(unified, ProjectorOptions{})
	require.Equal(t, 400, whole.Cells())
	require.Equal(t, whole.Tokens(), image(unified, ProjectorOptions{BatchSize: 2048}).Tokens(), "its stored state still serves")
	require.Equal(t, 81, image(unified, ProjectorOptions{BatchSize: 100, MaxTokens: 81}).Cells())
	require.Equal(t, 100, image(unified, ProjectorOptions{BatchSize: 100, MinTokens: 200}).Cells())
	require.Greater(t, image(testkit.Model(t, "qwen2vl-projector"), ProjectorOptions{BatchSize: 100}).Cells(), 100, "it may span batches")

	// The model's own minimum is 70.
	for _, batchSize := range []int{100, 36} {
		scaled := image(unified, ProjectorOptions{BatchSize: batchSize})
		require.Equal(t, batchSize, scaled.Cells())
		require.NotEqual(t, whole.Tokens()[0], scaled.Tokens()[0])
		context, err := model.NewContext(ContextOptions{Size: 256, BatchSize: batchSize, Threads: 1})
		require.NoError(t, err)
		require.NoError(t, context.DecodeImage(0, 0, scaled))
		context.Close()
	}
}

func TestImagesOfEveryShapeThatIsAdmittedAreDecoded(t *testing.T) {
	for kind, projector := range map[string]string{"dense": "projector", "qwen2vl": "qwen2vl-projector"} {
		b := newImageBench(t, kind, testkit.Model(t, projector), ContextOptions{Size: 2048})
		for _, size := range [][2]int{{1, 1}, {1, maxAspect}, {maxAspect, 1}, {2, 3}, {3000, 15}, {15, 3000}} {
			b.show(0, testkit.PNG(t, 1, size[0], size[1]))
			b.Clear(0)
		}
	}
}

func TestEveryFormatGivesItsPixels(t *testing.T) {
	picture := testkit.Picture(1, 32, 16)
	encoded := func(encode func(io.Writer) error) []byte {
		var file bytes.Buffer
		require.NoError(t, encode(&file))
		return file.Bytes()
	}
	for format, file := range map[string][]byte{
		"png":  testkit.PNG(t, 1, 32, 16),
		"bmp":  encoded(func(w io.Writer) error { return bmp.Encode(w, picture) }),
		"jpeg": encoded(func(w io.Writer) error { return jpeg.Encode(w, picture, nil) }),
		"gif":  encoded(func(w io.Writer) error { return gif.Encode(w, picture, nil) }),
	} {
		shown, err := decodePixels(file)
		require.NoError(t, err, format)
		require.Equal(t, picture.Rect.Size(), shown.size, format)
		require.InDeltaSlice(t, picture.Pix[4*16:][:3], shown.rgb[3*16:][:3], map[string]float64{"jpeg": 4, "gif": 64}[format], format)
	}
	webp, _ := base64.StdEncoding.DecodeString("UklGRhoAAABXRUJQVlA4TA0AAAAvAAAAEAcQERGIiP4HAA==")
	shown, err := decodePixels(webp)
	require.NoError(t, err)
	require.Len(t, shown.rgb, 3)
}

func TestBadImageFilesAreRefusedByCause(t *testing.T) {
	good := testkit.PNG(t, 1, 64, 64)
	huge := slices.Clone(good)
	binary.BigEndian.PutUint64(huge[16:], 30000<<32|30000)
	binary.BigEndian.PutUint32(huge[29:], crc32.ChecksumIEEE(huge[12:29]))
	for cause, file := range map[string][]byte{
		"not PNG, JPEG":             []byte("<svg/>"),
		"png image is cut off":      good[:len(good)/2],
		"30000 by 30000 pixels":     huge,
		"at most 200 times":         testkit.PNG(t, 1, 1, maxAspect+1),
		"jpeg image is cut off or ": []byte("\xff\xd8\xff"),
	} {
		_, err := decodePixels(file)
		require.ErrorContains(t, err, cause)
	}
}

func TestAWrongProjectorIsRefusedByCause(t *testing.T) {
	_, err := loadModel(t, "trained").LoadProjector(testkit.Model(t, "projector"), ProjectorOptions{Threads: 1})
	require.ErrorContains(t, err, "mismatch")
	_, err = loadModel(t, "dense").LoadProjector(testkit.Model(t, "dense"), ProjectorOptions{Threads: 1})
	require.ErrorContains(t, err, "cannot load")
}
