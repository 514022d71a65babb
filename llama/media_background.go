package llama

import (
	"image"
	"image/color"
)

// background is what shows through an image. The colour of a transparent pixel is mostly black, so without one, black
// text on a clear ground would be all black. The values are a part of an image's identity.
type background string

const (
	noBackground    background = ""
	whiteBackground background = " on white"
	blackBackground background = " on black"
)

// backgroundFor takes white, unless all that is visible is so light that it would vanish there.
func backgroundFor(picture image.Image, format string) background {
	const light = 0xc0
	if p, knows := picture.(interface{ Opaque() bool }); knows && p.Opaque() {
		return noBackground
	}
	at, bounds, isVisible := colorsOf(picture), picture.Bounds(), false
	for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
		for x := bounds.Min.X; x < bounds.Max.X; x++ {
			c := at(x, y)
			if c.A > 0 && min(c.R, c.G, c.B) < light {
				return whiteBackground
			}
			isVisible = isVisible || c.A > 0
		}
	}
	switch {
	case isVisible:
		return blackBackground
	case format == "bmp":
		return noBackground // many writers fill a BMP's fourth channel with zeros, and mean nothing by it
	}
	return whiteBackground
}

func (b background) blend(c color.NRGBA) color.NRGBA {
	if c.A == 0xff || b == noBackground {
		return c
	}
	behind := 0
	if b == whiteBackground {
		behind = 0xff * int(0xff-c.A)
	}
	mix := func(channel uint8) uint8 { return uint8((int(channel)*int(c.A) + behind + 0x7f) / 0xff) }
	return color.NRGBA{mix(c.R), mix(c.G), mix(c.B), 0xff}
}
