package flags

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"simmer/cmd/simmer/internal/hub"
	"simmer/llama"
)

type mediaConfig struct {
	ProjectorPath, projectorURL string
	NoProjector, anyHost        bool
	options                     llama.ProjectorOptions
}

var mediaFlags = flagGroup{"Images", []flag{
	{"-mm --mmproj", "FILE", "LLAMA_ARG_MMPROJ", "the model's projector, with which it takes images", path(func(c *Config) *string { return &c.Media.ProjectorPath })},
	{"-mmu --mmproj-url", "URL", "LLAMA_ARG_MMPROJ_URL", "projector to download", text(func(c *Config) *string { return &c.Media.projectorURL })},
	{"--mmproj-auto | --no-mmproj --no-mmproj-auto", "", "LLAMA_ARG_MMPROJ_AUTO", "use a projector, and with -hf the repository's (default: on)", toggle(func(c *Config) *bool { return &c.Media.NoProjector }, false)},
	{"--mmproj-offload | --no-mmproj-offload", "", "LLAMA_ARG_MMPROJ_OFFLOAD", "put the projector on the GPU (default: on)", toggle(func(c *Config) *bool { return &c.Media.options.NoOffload }, false)},
	{"-mmdev --mmproj-device", "NAME", "MTMD_BACKEND_DEVICE", "device for the projector, or none (default: the first of -dev)", text(func(c *Config) *string { return &c.Media.options.Device })},
	{"--image-min-tokens", "N", "LLAMA_ARG_IMAGE_MIN_TOKENS", "fewest tokens of an image, if the model takes several sizes (default: the model's)", automatic(func(c *Config) *int { return &c.Media.options.MinTokens })},
	{"--image-max-tokens", "N", "LLAMA_ARG_IMAGE_MAX_TOKENS", "most tokens of an image, if the model takes several sizes (default: the model's)", automatic(func(c *Config) *int { return &c.Media.options.MaxTokens })},
	{"--media-path", "DIR", "", "folder of the images that requests may name with file:// (default: none)", setMediaPath},
	{"--media-hosts", "HOSTS", "SIMMER_MEDIA_HOSTS", "hosts that images may be fetched from, comma-separated, or * for any (default: none)", list(func(c *Config) *[]string { return &c.Serving.Media.Hosts })},
	{"--media-allow-private-urls", "", "LLAMA_ARG_MEDIA_ALLOW_PRIVATE_URLS", "fetch images from any host, private ones too, unless --media-hosts lists some", toggle(func(c *Config) *bool { return &c.Media.anyHost }, true)},
}}

// settleMedia lets the projector follow the model's devices.
func (c *Config) settleMedia() error {
	if c.Media.anyHost && c.Serving.Media.Hosts == nil {
		c.Serving.Media.Hosts = []string{"*"}
	}
	options := &c.Media.options
	if options.Device == "" && len(c.Weights.Devices) > 0 {
		options.Device = c.Weights.Devices[0]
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

func setMediaPath(c *Config, value string) error {
	if err := path(func(c *Config) *string { return &c.Serving.Media.Dir })(c, value); err != nil {
		return err
	}
	if info, err := os.Stat(c.Serving.Media.Dir); err != nil || !info.IsDir() {
		return errors.New("there is no such folder")
	}
	return nil
}

// FindModelAndProjector is FindModel with the projector and the repo's draft head, each "" if the model is to have none.
func FindModelAndProjector(ctx context.Context, c *Config) (files hub.Files, names []string, err error) {
	fromRepo := !c.Media.NoProjector && c.Media.ProjectorPath == "" && c.Media.projectorURL == ""
	files, names, err = findFiles(ctx, c, hub.Sidecars{Projector: fromRepo, Heads: c.Draft.RepoHeadKinds()})
	switch {
	case err != nil || fromRepo || c.Media.NoProjector:
	case c.Media.ProjectorPath != "":
		files.Projector = c.Media.ProjectorPath
	default:
		files.Projector, err = c.Downloads().URL(ctx, c.Media.projectorURL)
	}
	return files, names, err
}

func (c *Config) ProjectorOptions() llama.ProjectorOptions {
	options := c.Media.options
	options.Threads, options.FlashAttention = cmp.Or(c.Context.BatchThreads, c.Context.Threads), c.Context.FlashAttention
	return options
}
