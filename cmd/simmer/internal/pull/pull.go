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

// Run is simmer pull.
func Run(ctx context.Context, args []string) error {
	operands, flagArgs := flags.SplitOperands(args)
	c, err := flags.ParseSubcommand("pull", flagArgs, []string{"--hf-token", "--offline", "--no-mmproj", "--spec-type"}, os.Getenv, "HF_TOKEN", "LLAMA_ARG_OFFLINE", "LLAMA_OFFLINE")
	switch {
	case err != nil:
		return err
	case c.Help:
		_, err := fmt.Println(usage)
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
