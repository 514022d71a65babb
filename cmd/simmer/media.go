package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"simmer/llama"
)

type mediaConfig struct {
	projectorPath, projectorURL string
	noProjector, anyHost        bool
	options                     llama.ProjectorOptions
}

var mediaFlags = flagGroup{"Images", []flag{
	{"-mm --mmproj", "FILE", "LLAMA_ARG_MMPROJ", "the model's projector, with which it takes images", path(func(c *config) *string { return &c.media.projectorPath })},
	{"-mmu --mmproj-url", "URL", "LLAMA_ARG_MMPROJ_URL", "projector to download", text(func(c *config) *string { return &c.media.projectorURL })},
	{"--mmproj-auto | --no-mmproj --no-mmproj-auto", "", "LLAMA_ARG_MMPROJ_AUTO", "use a projector, and with -hf the repository's (default: on)", toggle(func(c *config) *bool { return &c.media.noProjector }, false)},
	{"--mmproj-offload | --no-mmproj-offload", "", "LLAMA_ARG_MMPROJ_OFFLOAD", "put the projector on the GPU (default: on)", toggle(func(c *config) *bool { return &c.media.options.NoOffload }, false)},
	{"-mmdev --mmproj-device", "NAME", "MTMD_BACKEND_DEVICE", "device for the projector, or none (default: the first of -dev)", text(func(c *config) *string { return &c.media.options.Device })},
	{"--image-min-tokens", "N", "LLAMA_ARG_IMAGE_MIN_TOKENS", "fewest tokens of an image, if the model takes several sizes (default: the model's)", automatic(func(c *config) *int { return &c.media.options.MinTokens })},
	{"--image-max-tokens", "N", "LLAMA_ARG_IMAGE_MAX_TOKENS", "most tokens of an image, if the model takes several sizes (default: the model's)", automatic(func(c *config) *int { return &c.media.options.MaxTokens })},
	{"--media-path", "DIR", "", "folder of the images that requests may name with file:// (default: none)", setMediaPath},
	{"--media-hosts", "HOSTS", "SIMMER_MEDIA_HOSTS", "hosts that images may be fetched from, comma-separated, or * for any (default: none)", list(func(c *config) *[]string { return &c.serving.Media.Hosts })},
	{"--media-allow-private-urls", "", "LLAMA_ARG_MEDIA_ALLOW_PRIVATE_URLS", "fetch images from any host, private ones too, unless --media-hosts lists some", toggle(func(c *config) *bool { return &c.media.anyHost }, true)},
}}

// settleMedia lets the projector follow the model's devices.
func (c *config) settleMedia() error {
	if c.media.anyHost && c.serving.Media.Hosts == nil {
		c.serving.Media.Hosts = []string{"*"}
	}
	options := &c.media.options
	if options.Device == "" && len(c.weights.Devices) > 0 {
		options.Device = c.weights.Devices[0]
	}
	options.NoOffload = options.NoOffload || options.Device == "none"
	if options.Device == "" {
		return nil
	}
	if err := (llama.ModelOptions{Devices: []string{options.Device}}).Validate(); err != nil {
		return fmt.Errorf("--mmproj-device: %w", err)
	}
	return nil
}

func setMediaPath(c *config, value string) error {
	if err := path(func(c *config) *string { return &c.serving.Media.Dir })(c, value); err != nil {
		return err
	}
	if info, err := os.Stat(c.serving.Media.Dir); err != nil || !info.IsDir() {
		return errors.New("there is no such folder")
	}
	return nil
}

// projectorFile returns "" if the model is to have no projector.
func projectorFile(ctx context.Context, c *config) (string, error) {
	switch {
	case c.media.noProjector:
		return "", nil
	case c.media.projectorPath != "":
		return c.media.projectorPath, nil
	case c.media.projectorURL != "":
		return fetchURL(ctx, c, c.media.projectorURL)
	}
	return findProjector(ctx, c)
}

func (c *config) projectorOptions() llama.ProjectorOptions {
	options := c.media.options
	options.Threads, options.FlashAttention = cmp.Or(c.context.BatchThreads, c.context.Threads), c.context.FlashAttention
	return options
}

func loadMedia(c *config, m *loaded, file string, batchSize int) (err error) {
	if file == "" {
		return nil
	}
	options := c.projectorOptions()
	options.BatchSize = batchSize
	if m.Media.Projector, err = m.Model.Model.LoadProjector(file, options); err != nil {
		return fmt.Errorf("--mmproj: %w", err)
	}
	m.releases = append(m.releases, m.Media.Projector.Close)
	slog.Info("projector " + file)
	if m.ContextShift {
		m.ContextShift = false
		slog.Warn("--context-shift has no effect with a projector: an image cannot be moved")
	}
	return nil
}
