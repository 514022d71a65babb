package input

import (
	"context"
	"errors"
	"strings"

	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/inflight"
	"simmer/server/internal/loaded"
	"simmer/server/internal/media"
)

var errTextOnly = errors.New("image input is not supported: this model reads only text, unless it is started with its --mmproj")

// imageLoader turns one prompt's images into tokens.
type imageLoader struct {
	model     *loaded.Model
	namespace string
	reader    *media.Reader
	// count and size are those of the images so far.
	count, size int
}

func (l *imageLoader) load(ctx context.Context, url string) (chat.Prompt, error) {
	l.count++
	image, err := l.tokenize(ctx, url)
	if ctx.Err() != nil {
		return image, ctx.Err()
	}
	if fault.Is(err, fault.Unavailable) {
		return image, err
	}
	if err != nil {
		return image, fault.Invalid("image %d of the request: %v", l.count, err)
	}
	// Stopping here bounds the work that one prompt can ask for.
	if l.size += image.Size(); l.size > 2*l.model.ContextSize() {
		return image, fault.Overflow(l.size, l.model.ContextSize())
	}
	return image, nil
}

func (l *imageLoader) tokenize(ctx context.Context, url string) (image chat.Prompt, err error) {
	if !l.model.TakesImages() {
		return image, errTextOnly
	}
	file, err := l.read(ctx, url)
	if err != nil {
		return image, err
	}
	if image.Tokens, image.Images, err = l.model.Projector.Tokenize(l.namespace, file); err != nil {
		return image, err
	}
	for _, placed := range image.Images {
		if err := placed.Image.Fits(l.model.Shape); err != nil {
			return image, err
		}
	}
	return image, nil
}

// read counts a file that is not in the request's body, and leaves the request's turn to others while that arrives.
func (l *imageLoader) read(ctx context.Context, url string) ([]byte, error) {
	if media.IsInline(url) {
		return l.reader.Read(ctx, url)
	}
	claim := inflight.Of(ctx)
	claim.EndWork()
	file, err := l.reader.Read(ctx, url)
	if err != nil {
		return nil, err
	}
	return file, claim.Add(ctx, int64(cap(file)), 0)
}

// LoadImages must come before anything else that reads a conversation's text.
func LoadImages(ctx context.Context, m *loaded.Model, namespace string, c chat.Conversation) (chat.Conversation, error) {
	loader := &imageLoader{model: m, namespace: namespace, reader: m.ImageSources.NewReader()}
	return chat.LoadImages(c, func(role chat.Role, url chat.ImageURL) (chat.Prompt, error) {
		if role == chat.Tool && !m.TakesImages() {
			// An agent cannot take a result back, so refusing this one would refuse every later request too.
			return chat.Prompt{}, nil
		}
		return loader.load(ctx, string(url))
	})
}

// ImagePrompt tokenizes an input that HasImages. Each chat.MediaMarker in its text stands for the next of them.
// All prompts of a request share the reader, which holds its budget of bytes.
func (in Input) ImagePrompt(ctx context.Context, m *loaded.Model, namespace string, reader *media.Reader) (prompt chat.Prompt, err error) {
	texts, urls := strings.Split(in[0].text, chat.MediaMarker), in[0].media
	if len(texts) != len(urls)+1 {
		return prompt, fault.Invalid("the prompt has %s %d times, but multimodal_data has %d files", chat.MediaMarker, len(texts)-1, len(urls))
	}
	if bos := m.Vocab.BOS(); m.Vocab.AddsBOS() && bos != llama.NoToken {
		prompt.Tokens = []llama.Token{bos}
	}
	loader := &imageLoader{model: m, namespace: namespace, reader: reader}
	for i, text := range texts {
		tokens, err := m.Vocab.Tokenize(text, llama.TokenizeOptions{ParseControl: true})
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
		return prompt, fault.Invalid("the prompt must not end with an image")
	}
	prompt.Marks = m.Template.Marks(prompt.Tokens)
	return prompt, nil
}
