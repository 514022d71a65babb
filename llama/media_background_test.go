package llama

import (
	"bytes"
	"crypto/sha256"
	"image"
	"image/color"
	"image/gif"
	"image/png"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/image/bmp"

	"simmer/internal/testkit"
)

// dotOnClearGround has the dot in its first pixel.
func dotOnClearGround(t *testing.T, encode func(io.Writer, image.Image) error, dot color.NRGBA) []byte {
	picture := image.NewNRGBA(image.Rect(0, 0, 16, 16))
	picture.SetNRGBA(0, 0, dot)
	var file bytes.Buffer
	require.NoError(t, encode(&file, picture))
	return file.Bytes()
}

func TestWhatIsDrawnOnAClearGroundStaysVisible(t *testing.T) {
	black := color.NRGBA{0, 0, 0, 255}
	asGIF := func(w io.Writer, picture image.Image) error {
		paletted := image.NewPaletted(picture.Bounds(), color.Palette{color.Transparent, black})
		paletted.Set(0, 0, picture.At(0, 0))
		return gif.Encode(w, paletted, nil)
	}
	for name, c := range map[string]struct {
		encode       func(io.Writer, image.Image) error
		dot          color.NRGBA
		dotAndGround []byte
	}{
		"black":               {png.Encode, black, []byte{0, 0, 0, 255, 255, 255}},
		"black in a GIF":      {asGIF, black, []byte{0, 0, 0, 255, 255, 255}},
		"faint red":           {png.Encode, color.NRGBA{255, 0, 0, 51}, []byte{255, 204, 204, 255, 255, 255}},
		"white":               {png.Encode, color.NRGBA{255, 255, 255, 255}, []byte{255, 255, 255, 0, 0, 0}},
		"hidden":              {png.Encode, color.NRGBA{1, 2, 3, 0}, []byte{255, 255, 255, 255, 255, 255}},
		"a BMP without alpha": {bmp.Encode, color.NRGBA{1, 2, 3, 0}, []byte{1, 2, 3, 0, 0, 0}},
	} {
		shown, err := decodePixels(dotOnClearGround(t, c.encode, c.dot))
		require.NoError(t, err, name)
		require.Equal(t, c.dotAndGround, shown.rgb[:6], name)
	}
}

func TestStateOfAnImageWithoutItsBackgroundIsNotServed(t *testing.T) {
	projector := loadProjector(t, loadModel(t, "dense"), testkit.Model(t, "projector"), 0)
	for isOpaque, file := range map[bool][]byte{true: testkit.PNG(t, 1, 32, 16), false: dotOnClearGround(t, png.Encode, color.NRGBA{A: 255})} {
		sum := sha256.Sum256(file)
		// Stored caches have this token for the pixels as the file holds them.
		stored := NoToken - 1 - Token(rand.NewChaCha8(sha256.Sum256(slices.Concat(sum[:], projector.identity))).Uint64()%math.MaxInt32)
		_, images, err := projector.Tokenize("", file)
		require.NoError(t, err)
		require.Equal(t, isOpaque, images[0].Image.Tokens()[0] == stored)
	}
}
