// Package pull is the subcommand that downloads a model.
package pull

import (
	"context"
	"errors"
	"fmt"
	"os"

	"simmer/cmd/simmer/internal/flags"
	"simmer/cmd/simmer/internal/hub"
)

const usage = "usage: simmer pull REPO[:QUANT] [--hf-token TOKEN] [--offline] [--no-mmproj] [--spec-type TYPES]"

const help = usage + `

Downloads a model with its projector and draft head, and prints its path. Without a QUANT it takes Q4_K_M, else Q8_0,
else the first model file.

These variables hold for -hf too. In each line, the first that is set wins:
  endpoint  MODEL_ENDPOINT, HF_ENDPOINT
  folder    LLAMA_CACHE, HF_HUB_CACHE, HUGGINGFACE_HUB_CACHE, $HF_HOME/hub, huggingface/hub in XDG_CACHE_HOME or ~/.cache
  token     HF_TOKEN; then, unless HF_HUB_DISABLE_IMPLICIT_TOKEN=1, HUGGING_FACE_HUB_TOKEN, the file that HF_TOKEN_PATH
            names, $HF_HOME/token
  offline   LLAMA_OFFLINE=1, HF_HUB_OFFLINE=1, TRANSFORMERS_OFFLINE=1`

// Run is simmer pull.
func Run(ctx context.Context, args []string) error {
	operands, flagArgs := flags.SplitOperands(args)
	c, err := flags.ParseSubcommand("pull", flagArgs, []string{"--hf-token", "--offline", "--no-mmproj", "--spec-type"}, os.Getenv, "HF_TOKEN", "LLAMA_ARG_OFFLINE", "LLAMA_OFFLINE")
	switch {
	case err != nil:
		return err
	case c.Help:
		_, err := fmt.Println(help)
		return err
	case len(operands) != 1:
		return errors.New(usage)
	}
	downloads := c.Downloads()
	downloads.MustDownload = true
	files, err := downloads.Files(ctx, operands[0], "", hub.Sidecars{Projector: !c.Media.NoProjector, Heads: c.Draft.HeadKinds()})
	if err == nil {
		fmt.Println(files.Model)
	}
	return err
}
