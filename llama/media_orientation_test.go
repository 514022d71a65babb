package llama

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// exif returns a TIFF header and one directory, which has only the orientation.
func exif(order binary.AppendByteOrder, orientation uint16) []byte {
	data := []byte("MM")
	if order == binary.LittleEndian {
		data = []byte("II")
	}
	data = order.AppendUint32(order.AppendUint16(data, 42), 8)
	for _, field := range []uint16{1, 0x0112, 3} {
		data = order.AppendUint16(data, field)
	}
	return append(order.AppendUint16(order.AppendUint32(data, 1), orientation), 0, 0, 0, 0, 0, 0)
}

func jpegWith(t *testing.T, picture image.Image, exif []byte) []byte {
	var file bytes.Buffer
	require.NoError(t, jpeg.Encode(&file, picture, nil))
	segment := binary.BigEndian.AppendUint16([]byte{0xFF, 0xE1}, uint16(8+len(exif)))
	return slices.Concat(file.Bytes()[:2], segment, []byte("Exif\x00\x00"), exif, file.Bytes()[2:])
}

func pngWith(t *testing.T, picture image.Image, exif []byte) []byte {
	const headerBytes = 33
	var file bytes.Buffer
	require.NoError(t, png.Encode(&file, picture))
	chunk := append([]byte("eXIf"), exif...)
	chunk = binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE(chunk))
	return slices.Concat(file.Bytes()[:headerBytes], binary.BigEndian.AppendUint32(nil, uint32(len(exif))), chunk, file.Bytes()[headerBytes:])
}

// tiles has the greys 1 2 3 above 4 5 6, times 40, in squares of 8 pixels.
func tiles() image.Image {
	picture := image.NewGray(image.Rect(0, 0, 24, 16))
	for i := range 6 {
		draw.Draw(picture, image.Rect(0, 0, 8, 8).Add(image.Pt(i%3*8, i/3*8)), image.NewUniform(color.Gray{Y: uint8(40 * (i + 1))}), image.Point{}, draw.Src)
	}
	return picture
}

func readTiles(t *testing.T, file []byte) (rows string) {
	shown, err := decodePixels(file)
	require.NoError(t, err)
	rgb, size := shown.rgb, shown.size
	for y := 4; y < size.Y; y += 8 {
		for x := 4; x < size.X; x += 8 {
			rows += string('0' + rune(int(rgb[3*(y*size.X+x)])+20)/40)
		}
		rows += "/"
	}
	return rows
}

func TestEveryOrientationIsTurnedUpright(t *testing.T) {
	for orientation, want := range []string{"123/456/", "123/456/", "321/654/", "654/321/", "456/123/", "14/25/36/", "41/52/63/", "63/52/41/", "36/25/14/", "123/456/"} {
		for _, order := range []binary.AppendByteOrder{binary.BigEndian, binary.LittleEndian} {
			data := exif(order, uint16(orientation))
			require.Equal(t, want, readTiles(t, jpegWith(t, tiles(), data)), "JPEG, %d", orientation)
			require.Equal(t, want, readTiles(t, pngWith(t, tiles(), data)), "PNG, %d", orientation)
		}
	}
	for cut := range 18 {
		require.Equal(t, "123/456/", readTiles(t, jpegWith(t, tiles(), exif(binary.BigEndian, 6)[:cut])), "damaged EXIF is passed over")
	}
}

func TestAWebPIsTurnedUpright(t *testing.T) {
	chunk := func(name string, data []byte) []byte {
		return slices.Concat(binary.LittleEndian.AppendUint32([]byte(name), uint32(len(data))), data, make([]byte, len(data)%2))
	}
	lossless, _ := base64.StdEncoding.DecodeString("LxfAAwAvUJSiFGX+IzAghGQrKaSQQgop5C/0AfYi+h8LuzqYeatXfcwE")
	const hasEXIF = 1 << 3
	header := chunk("VP8X", []byte{hasEXIF, 0, 0, 0, 23, 0, 0, 15, 0, 0})
	// Some writers keep the label that EXIF has in a JPEG.
	for _, label := range []string{"", "Exif\x00\x00"} {
		data := append([]byte(label), exif(binary.LittleEndian, 6)...)
		require.Equal(t, "41/52/63/", readTiles(t, chunk("RIFF", slices.Concat([]byte("WEBP"), header, chunk("VP8L", lossless), chunk("EXIF", data)))), "%q", label)
	}
}

func TestStateOfAPhotoOnItsSideDoesNotServeTheUprightOne(t *testing.T) {
	projector := loadProjector(t, loadModel(t, "dense"), testkit.Model(t, "projector"), 0)
	for orientation := range uint16(9) {
		file := jpegWith(t, tiles(), exif(binary.BigEndian, orientation))
		sum := sha256.Sum256(file)
		// Stored caches have this token for the pixels as the file holds them.
		unturned := NoToken - 1 - Token(rand.NewChaCha8(sha256.Sum256(slices.Concat(sum[:], projector.identity))).Uint64()%math.MaxInt32)
		_, images, err := projector.Tokenize("", file)
		require.NoError(t, err)
		require.Equal(t, orientation <= 1, images[0].Image.Tokens()[0] == unturned, orientation)
	}
}
