package chat

// An image goes through the template as a mark in its message's text, so every template can render one.

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"simmer/llama"
)

// ImageMark is the text of a message's part that is an image. No one can spell it, since it is a secret of this process.
var ImageMark = randomDigits()

// MediaMarker stands for an image in a prompt's text, as in llama-server.
const MediaMarker = "<__media__>"

// numberedMark is an ImageMark with the image's number in its conversation, since messages are moved and merged.
var numberedMark = regexp.MustCompile(ImageMark + `(\d{9})`)

// OnlyTextAndImages says why a part of a message is refused.
const OnlyTextAndImages = "this server takes only text, and images from the user and from tools"

// TakesImages reports whether a role's messages may have images.
func (r Role) TakesImages() bool { return r == User || r == Tool }

// ImageURL says where an image is: usually in the URL itself. In JSON it is a string, or an object with a url.
type ImageURL string

// UnmarshalJSONFrom takes both forms.
func (u *ImageURL) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '{' {
		return json.UnmarshalDecode(d, (*string)(u))
	}
	return json.UnmarshalDecode(d, &struct {
		URL *string `json:"url"`
	}{(*string)(u)})
}

// Image is an image of a message. Its Prompt is empty until LoadImages.
type Image struct {
	URL    ImageURL
	Prompt Prompt
}

// AddImage gives a message its next image, and returns the text for that part.
func (m *Message) AddImage(url ImageURL) string {
	m.Images = append(m.Images, Image{URL: url})
	return ImageMark
}

// LoadImages readies a conversation's images for the template. Where load returns no tokens, a note takes the image's place.
func LoadImages(c Conversation, load func(Role, ImageURL) (Prompt, error)) (Conversation, error) {
	c.Messages = slices.Clone(c.Messages)
	count := 0
	for i, m := range c.Messages {
		var text strings.Builder
		var loaded []Image
		for _, image := range m.Images {
			prompt, err := load(m.Role, image.URL)
			if err != nil {
				return c, err
			}
			before, after, _ := strings.Cut(m.Text, ImageMark)
			if len(prompt.Tokens) == 0 {
				text.WriteString(before + LeftOut("image"))
				m.Text = after
				continue
			}
			// As in llama-server, nothing separates an image from the parts beside it.
			fmt.Fprintf(&text, "%s%s%09d", strings.TrimSuffix(before, PartSeparator), ImageMark, count)
			m.Text, loaded, count = strings.TrimPrefix(after, PartSeparator), append(loaded, Image{Prompt: prompt}), count+1
		}
		c.Messages[i].Text, c.Messages[i].Images = text.String()+m.Text, loaded
	}
	return c, nil
}

// Readable returns text from a conversation or its rendering as others may see it, with a MediaMarker for each image.
func Readable(text string) string {
	if text = unguard(text); !strings.Contains(text, ImageMark) {
		return text
	}
	return numberedMark.ReplaceAllLiteralString(text, MediaMarker)
}

// promptOf tokenizes a conversation's rendering.
func (t *Template) promptOf(namespace string, c Conversation, rendered string) (Prompt, error) {
	prompt, err := t.tokenize(namespace, c, rendered)
	prompt.Marks, prompt.Tail = t.Marks(prompt.Tokens), rendered[max(0, len(rendered)-tailBytes):]
	return prompt, err
}

// tokenize returns only the tokens and images of a prompt.
func (t *Template) tokenize(namespace string, c Conversation, rendered string) (prompt Prompt, err error) {
	if err := CheckText(t.vocab, c.ContextSize, Readable(rendered)); err != nil {
		return Prompt{}, err
	}
	var images []Image
	for _, m := range c.Messages {
		images = append(images, m.Images...)
	}
	var marks [][]int
	if len(images) > 0 {
		marks = numberedMark.FindAllStringSubmatchIndex(rendered, -1)
	}
	start := 0
	for _, mark := range marks {
		number, _ := strconv.Atoi(rendered[mark[2]:mark[3]])
		if number >= len(images) {
			return Prompt{}, fmt.Errorf("the chat template made up image %d", number)
		}
		if prompt.Tokens, err = t.tokenizer.appendTokens(prompt.Tokens, namespace, rendered[start:mark[0]]); err != nil {
			return Prompt{}, err
		}
		prompt.Append(images[number].Prompt)
		start = mark[1]
	}
	prompt.Tokens, err = t.tokenizer.appendTokens(prompt.Tokens, namespace, rendered[start:])
	return prompt, err
}

// Append adds another prompt's tokens and images.
func (p *Prompt) Append(other Prompt) {
	for _, placed := range other.Images {
		p.Images = append(p.Images, llama.PlacedImage{At: len(p.Tokens) + placed.At, Image: placed.Image})
	}
	p.Tokens = append(p.Tokens, other.Tokens...)
}

// Size is the prompt's length as clients count it and as it fills the context.
func (p Prompt) Size() int { return p.SizeOf(len(p.Tokens)) }

// SizeOf is the Size of the first n tokens. It exceeds n if an image has more cells than positions.
func (p Prompt) SizeOf(n int) int {
	size := n
	for _, placed := range p.Images {
		if positions := len(placed.Image.Tokens()); placed.At+positions <= n {
			size += placed.Image.Cells() - positions
		}
	}
	return size
}

// prefix returns the first n tokens, or fewer if that would cut an image.
func (p Prompt) prefix(n int) Prompt {
	for i, placed := range p.Images {
		if placed.At+len(placed.Image.Tokens()) > n {
			return Prompt{Tokens: p.Tokens[:min(n, placed.At)], Images: p.Images[:i]}
		}
	}
	return Prompt{Tokens: p.Tokens[:n], Images: p.Images}
}
