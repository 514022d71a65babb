package llama

import (
	"bytes"
	"fmt"
	"image"
	"io"

	"github.com/bep/imagemeta"
	"golang.org/x/image/riff"
)

// orientation is how a file's pixels must be turned to be upright. The zero value leaves them as they are.
type orientation struct {
	// transposed swaps rows and columns. The other two reverse the order of the stored ones.
	transposed, reversedColumns, reversedRows bool
}

// orientations is indexed by EXIF's Orientation.
var orientations = map[uint16]orientation{
	2: {reversedColumns: true},
	3: {reversedColumns: true, reversedRows: true},
	4: {reversedRows: true},
	5: {transposed: true},
	6: {transposed: true, reversedRows: true},
	7: {transposed: true, reversedColumns: true, reversedRows: true},
	8: {transposed: true, reversedColumns: true},
}

// readOrientation takes a file with missing or damaged EXIF to be upright, as viewers do.
func readOrientation(file []byte, formatName string) (o orientation) {
	var format imagemeta.ImageFormat
	switch formatName {
	case "jpeg":
		format = imagemeta.JPEG
	case "png":
		format = imagemeta.PNG
	case "webp":
		file, format = exifOfWebP(file), imagemeta.TIFF
	default:
		return o
	}
	_, _ = imagemeta.Decode(imagemeta.Options{
		R: bytes.NewReader(file), ImageFormat: format, Sources: imagemeta.EXIF,
		// The thumbnail has an orientation of its own, in IFD1.
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool { return tag.Namespace == "IFD0" && tag.Tag == "Orientation" },
		HandleTag: func(tag imagemeta.TagInfo) error {
			switch value := tag.Value.(type) {
			case uint16:
				o = orientations[value]
			case uint32:
				o = orientations[uint16(value)]
			}
			return imagemeta.ErrStopWalking
		},
	})
	return o
}

// exifOfWebP returns the EXIF chunk, which is a TIFF. Some writers put JPEG's label before it, which imagemeta does not expect.
func exifOfWebP(file []byte) []byte {
	_, chunks, err := riff.NewReader(bytes.NewReader(file))
	for err == nil {
		var id riff.FourCC
		var chunk io.Reader
		if id, _, chunk, err = chunks.Next(); err == nil && string(id[:]) == "EXIF" {
			data, _ := io.ReadAll(chunk)
			return bytes.TrimPrefix(data, []byte("Exif\x00\x00"))
		}
	}
	return nil
}

// uprightSize returns the size of a picture once it is turned.
func (o orientation) uprightSize(stored image.Point) image.Point {
	if o.transposed {
		return image.Pt(stored.Y, stored.X)
	}
	return stored
}

// source returns where a pixel of the upright picture is in the stored one.
func (o orientation) source(x, y int, stored image.Rectangle) (int, int) {
	if o.transposed {
		x, y = y, x
	}
	if o.reversedColumns {
		x = stored.Dx() - 1 - x
	}
	if o.reversedRows {
		y = stored.Dy() - 1 - y
	}
	return stored.Min.X + x, stored.Min.Y + y
}

// identity is a part of an image's. It is empty for an upright file, whose stored state is then found by the file alone.
// State that was computed from a turned file's pixels as they are stored has that identity too, and so never serves it.
func (o orientation) identity() []byte {
	if o == (orientation{}) {
		return nil
	}
	return fmt.Appendf(nil, " turned %t %t %t", o.transposed, o.reversedColumns, o.reversedRows)
}
