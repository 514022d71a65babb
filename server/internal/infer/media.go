package infer

import (
	"context"
	"errors"
	"strings"

	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/server/internal/media"
	"simmer/server/internal/wire"
)

// Media is how a model takes images.
type Media struct {
	// Projector is nil if it takes none.
	Projector *llama.Projector
	Sources   media.Sources
}

// Enabled reports whether the model takes images.
func (m Media) Enabled() bool { return m.Projector != nil }

var errTextOnly = errors.New("image input is not supported: this model reads only text, unless it is started with its --mmproj")

// imageLoader turns one prompt's images into tokens.
type imageLoader struct {
	backend   *Backend
	namespace string
	reader    *media.Reader
	// count and size are those of the images so far.
	count, size int
}

func (b *Backend) newImageLoader(ctx context.Context, p Params, reader *media.Reader) *imageLoader {
	return &imageLoader{backend: b, namespace: Namespace(ctx, p.CacheSalt), reader: reader}
}

func (l *imageLoader) load(ctx context.Context, url string) (chat.Prompt, error) {
	l.count++
	image, err := l.tokenize(ctx, url)
	if ctx.Err() != nil {
		return image, ctx.Err()
	}
	if err != nil {
		return image, wire.Invalid("image %d of the request: %v", l.count, err)
	}
	// Stopping here bounds the work that one prompt can ask for.
	if l.size += image.Size(); l.size > 2*l.backend.ContextSize() {
		return image, wire.Overflow(l.size, l.backend.ContextSize())
	}
	return image, nil
}

func (l *imageLoader) tokenize(ctx context.Context, url string) (image chat.Prompt, err error) {
	b := l.backend
	if !b.Media.Enabled() {
		return image, errTextOnly
	}
	file, err := l.reader.Read(ctx, url)
	if err != nil {
		return image, err
	}
	if image.Tokens, image.Images, err = b.Media.Projector.Tokenize(l.namespace, file); err != nil {
		return image, err
	}
	for _, placed := range image.Images {
		if err := placed.Image.Fits(b.Scheduler.Shape()); err != nil {
			return image, err
		}
	}
	return image, nil
}

// loadImages must come before anything else that reads a conversation's text.
func (b *Backend) loadImages(ctx context.Context, c chat.Conversation, p Params) (chat.Conversation, error) {
	loader := b.newImageLoader(ctx, p, b.Media.Sources.NewReader())
	return chat.LoadImages(c, func(role chat.Role, url chat.ImageURL) (chat.Prompt, error) {
		if role == chat.Tool && !b.Media.Enabled() {
			// An agent cannot take a result back, so refusing this one would refuse every later request too.
			return chat.Prompt{}, nil
		}
		return loader.load(ctx, string(url))
	})
}

// MediaPrompt tokenizes a plain prompt in which each chat.MediaMarker stands for the image at the next of the URLs.
// All prompts of a request share the reader, which holds its budget of bytes.
func (b *Backend) MediaPrompt(ctx context.Context, p Params, reader *media.Reader, text string, urls []string) (prompt chat.Prompt, err error) {
	texts := strings.Split(text, chat.MediaMarker)
	if len(texts) != len(urls)+1 {
		return prompt, wire.Invalid("the prompt has %s %d times, but multimodal_data has %d files", chat.MediaMarker, len(texts)-1, len(urls))
	}
	if bos := b.Vocab.BOS(); b.Vocab.AddsBOS() && bos != llama.NoToken {
		prompt.Tokens = []llama.Token{bos}
	}
	loader := b.newImageLoader(ctx, p, reader)
	for i, text := range texts {
		tokens, err := b.Vocab.Tokenize(text, llama.TokenizeOptions{ParseControl: true})
		if err != nil {
			return prompt, err
		}
		prompt.Tokens = append(prompt.Tokens, tokens...)
		if i < len(urls) {
			image, err := loader.load(ctx, urls[i])
			if err != nil {
				return prompt, err
			}
			prompt.Append(image)
		}
	}
	if n := len(prompt.Tokens); n > 0 && llama.IsImageToken(prompt.Tokens[n-1]) {
		return prompt, wire.Invalid("the prompt must not end with an image")
	}
	prompt.Marks = b.Template.Marks(prompt.Tokens)
	return prompt, nil
}
