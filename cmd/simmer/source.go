package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"simmer/cmd/simmer/internal/hub"
)

// sourceConfig says where the model comes from.
type sourceConfig struct {
	modelPath, modelURL string
	hubRepo, hubFile    string
	hubToken            string
	offline, listCached bool
}

var sourceFlags = flagGroup{"Model", []flag{
	{"-m --model", "FILE", "LLAMA_ARG_MODEL", "GGUF file, or any part of a split one", path(func(c *config) *string { return &c.modelPath })},
	{"--ple --shard", "FILES", "LLAMA_ARG_SHARD", "further GGUF files of the model, comma-separated: parts that lie elsewhere, or more tensors such as per-layer embeddings", addShards},
	{"-hf -hfr --hf-repo", "REPO[:QUANT]", "LLAMA_ARG_HF_REPO", "model to download from Hugging Face", text(func(c *config) *string { return &c.hubRepo })},
	{"-hff --hf-file", "FILE", "LLAMA_ARG_HF_FILE", "file of that repo, in place of a quant", text(func(c *config) *string { return &c.hubFile })},
	{"-hft --hf-token", "TOKEN", "HF_TOKEN", "Hugging Face access token (default: that of hf auth login)", text(func(c *config) *string { return &c.hubToken })},
	{"-mu --model-url", "URL", "LLAMA_ARG_MODEL_URL", "model to download, to the path of -m if there is one", text(func(c *config) *string { return &c.modelURL })},
	{"--offline", "", "LLAMA_ARG_OFFLINE LLAMA_OFFLINE", "use only what is downloaded already", toggle(func(c *config) *bool { return &c.offline }, true)},
	{"-cl --cache-list", "", "", "print the models downloaded from Hugging Face", toggle(func(c *config) *bool { return &c.listCached }, true)},
	{"-a --alias", "NAMES", "LLAMA_ARG_ALIAS", "the model's names in the API, comma-separated", list(func(c *config) *[]string { return &c.serving.Names })},
	{"--tags", "TAGS", "LLAMA_ARG_TAGS", "tags to list with the model, comma-separated", list(func(c *config) *[]string { return &c.serving.Tags })},
}}

func addShards(c *config, value string) error {
	for _, file := range splitList(value) {
		c.weights.Shards = append(c.weights.Shards, expandHome(file))
	}
	return nil
}

func (c *sourceConfig) namesModel() bool { return cmp.Or(c.modelPath, c.hubRepo, c.modelURL) != "" }

func (c *sourceConfig) checkSource() error {
	if c.hubFile != "" && c.hubRepo == "" {
		return errors.New("--hf-file needs --hf-repo")
	}
	return nil
}

func (c *sourceConfig) downloads() hub.Options {
	return hub.Options{Token: c.hubToken, Offline: c.offline, Progress: os.Stderr}
}

// repoFile is the file to take from the repo, if any. As in llama-server, -m names it when --hf-file does not.
func (c *sourceConfig) repoFile() string { return cmp.Or(c.hubFile, c.modelPath) }

// findModel returns the path of the model that the flags name, downloading it if need be, and its names in the API.
func findModel(ctx context.Context, c *config) (path string, names []string, err error) {
	path, names = c.modelPath, c.serving.Names
	switch {
	case c.hubRepo != "":
		if len(names) == 0 {
			names = []string{c.hubRepo}
		}
		path, err = c.downloads().Model(ctx, c.hubRepo, c.repoFile())
	case c.modelURL != "" && path != "":
		err = c.downloads().SaveURL(ctx, c.modelURL, path)
	case c.modelURL != "":
		path, err = fetchURL(ctx, c, c.modelURL)
	}
	return path, names, err
}

// findProjector returns the projector in the repo of -hf, or "" if there is none.
func findProjector(ctx context.Context, c *config) (path string, err error) {
	if c.hubRepo == "" {
		return "", nil
	}
	return c.downloads().Projector(ctx, c.hubRepo, c.repoFile())
}

func fetchURL(ctx context.Context, c *config, url string) (path string, err error) {
	return c.downloads().URL(ctx, url)
}

func printCachedModels() error {
	specs, err := hub.Cached()
	if err != nil {
		return err
	}
	// Scripts read llama-server's format.
	text := fmt.Sprintf("number of models in cache: %d\n", len(specs))
	for i, spec := range specs {
		text += fmt.Sprintf("%4d. %s\n", i+1, spec)
	}
	_, err = fmt.Print(text)
	return err
}
