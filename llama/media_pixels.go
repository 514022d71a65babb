package llama

// Files are decoded in Go, not by mtmd's stb_image: they come from anyone, and the size that is checked must be the one that is used.

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	_ "image/gif" // Each import adds a format.
	_ "image/jpeg"
	_ "image/png"

	_ "golang.org/x/image/bmp"
	_ "golang.org/x/image/webp"
)

const (
	// maxPixels admits a photo of 50 megapixels.
	maxPixels = 8192 * 6144
	// maxAspect keeps an image from being resized to nothing on one side, or without bound on the other.
	maxAspect = 200
)

// pixels is an image as a viewer shows it: upright, and on a background.
type pixels struct {
	// rgb has the rows of red, green and blue.
	rgb  []byte
	size image.Point
	// changes names what was done to the file's own pixels. It is a part of the image's identity.
	changes []byte
}

func decodePixels(file []byte) (pixels, error) {
	header, format, err := image.DecodeConfig(bytes.NewReader(file))
	if errors.Is(err, image.ErrFormat) {
		return pixels{}, errors.New("the image is not PNG, JPEG, GIF, WebP or BMP")
	}
	if err == nil {
		if err := checkImageSize(header.Width, header.Height); err != nil {
			return pixels{}, err
		}
	}
	var picture image.Image
	if err == nil {
		picture, _, err = image.Decode(bytes.NewReader(file))
	}
	if err != nil {
		return pixels{}, fmt.Errorf("the %s image is cut off or damaged: %w", format, err)
	}
	// A GIF's first frame may be smaller than its header says.
	bounds := picture.Bounds()
	if err := checkImageSize(bounds.Dx(), bounds.Dy()); err != nil {
		return pixels{}, err
	}
	at, turn, behind := colorsOf(picture), readOrientation(file, format), backgroundFor(picture, format)
	size := turn.uprightSize(bounds.Size())
	rgb := make([]byte, 0, 3*size.X*size.Y)
	for y := range size.Y {
		for x := range size.X {
			c := behind.blend(at(turn.source(x, y, bounds)))
			rgb = append(rgb, c.R, c.G, c.B)
		}
	}
	return pixels{rgb, size, append(turn.identity(), behind...)}, nil
}

func checkImageSize(width, height int) error {
	switch short, long := min(width, height), max(width, height); {
	case short < 1:
		return errors.New("the image has no pixels")
	case long > maxPixels/short:
		return fmt.Errorf("the image has %d by %d pixels, and the limit is 50 megapixels", width, height)
	case long > maxAspect*short:
		return fmt.Errorf("the image has %d by %d pixels, and one side may be at most %d times the other", width, height, maxAspect)
	}
	return nil
}

// colorsOf spares the usual kinds of image an allocation for each pixel.
func colorsOf(picture image.Image) func(x, y int) color.NRGBA {
	switch p := picture.(type) {
	case *image.NRGBA:
		return p.NRGBAAt
	case *image.RGBA:
		return func(x, y int) color.NRGBA { return color.NRGBA(p.RGBAAt(x, y)) }
	case *image.YCbCr:
		return func(x, y int) (rgb color.NRGBA) {
			c := p.YCbCrAt(x, y)
			rgb.R, rgb.G, rgb.B = color.YCbCrToRGB(c.Y, c.Cb, c.Cr)
			return rgb
		}
	}
	return func(x, y int) color.NRGBA { return color.NRGBAModel.Convert(picture.At(x, y)).(color.NRGBA) }
}
