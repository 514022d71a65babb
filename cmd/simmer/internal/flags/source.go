package flags

import (
	"cmp"
	"context"
	"errors"
	"os"

	"simmer/cmd/simmer/internal/hub"
)

// sourceConfig says where the model comes from.
type sourceConfig struct {
	ModelPath, modelURL string
	HubRepo, hubFile    string
	hubToken            string
	Offline, ListCached bool
}

var sourceFlags = flagGroup{"Model", []flag{
	{"-m --model", "FILE", "LLAMA_ARG_MODEL", "GGUF file, or any part of a split one", path(func(c *Config) *string { return &c.ModelPath })},
	{"--ple --shard", "FILES", "LLAMA_ARG_SHARD", "further GGUF files of the model, comma-separated: parts that lie elsewhere, or more tensors such as per-layer embeddings", addShards},
	{"-hf -hfr --hf-repo", "REPO[:QUANT]", "LLAMA_ARG_HF_REPO", "model to download from Hugging Face", text(func(c *Config) *string { return &c.HubRepo })},
	{"-hff --hf-file", "FILE", "LLAMA_ARG_HF_FILE", "file of that repo, in place of a quant", text(func(c *Config) *string { return &c.hubFile })},
	{"-hft --hf-token", "TOKEN", "HF_TOKEN", "Hugging Face access token (default: that of hf auth login)", text(func(c *Config) *string { return &c.hubToken })},
	{"-mu --model-url", "URL", "LLAMA_ARG_MODEL_URL", "model to download, to the path of -m if there is one", text(func(c *Config) *string { return &c.modelURL })},
	{"--offline", "", "LLAMA_ARG_OFFLINE LLAMA_OFFLINE", "use only what is downloaded already", toggle(func(c *Config) *bool { return &c.Offline }, true)},
	{"-cl --cache-list", "", "", "print the models downloaded from Hugging Face", toggle(func(c *Config) *bool { return &c.ListCached }, true)},
	{"-a --alias", "NAMES", "LLAMA_ARG_ALIAS", "the model's names in the API, comma-separated", list(func(c *Config) *[]string { return &c.Serving.Names })},
	{"--tags", "TAGS", "LLAMA_ARG_TAGS", "tags to list with the model, comma-separated", list(func(c *Config) *[]string { return &c.Serving.Tags })},
}}

func addShards(c *Config, value string) error {
	for _, file := range splitList(value) {
		c.Weights.Shards = append(c.Weights.Shards, ExpandHome(file))
	}
	return nil
}

func (c *sourceConfig) NamesModel() bool { return cmp.Or(c.ModelPath, c.HubRepo, c.modelURL) != "" }

func (c *sourceConfig) checkSource() error {
	if c.hubFile != "" && c.HubRepo == "" {
		return errors.New("--hf-file needs --hf-repo")
	}
	return nil
}

func (c *sourceConfig) Downloads() hub.Options {
	return hub.Options{Token: c.hubToken, Offline: c.Offline, Progress: os.Stderr}
}

// RepoFile is the file to take from the repo, if any. As in llama-server, -m names it when --hf-file does not.
func (c *sourceConfig) RepoFile() string { return cmp.Or(c.hubFile, c.ModelPath) }

// FindModel returns the path of the model that the flags name, downloading it if need be, and its names in the API.
func FindModel(ctx context.Context, c *Config) (path string, names []string, err error) {
	files, names, err := findFiles(ctx, c, hub.Sidecars{})
	return files.Model, names, err
}

// FindDraft returns what -md or -hfd names: a Head if the repo has one of the wanted kinds, and else a Model.
func FindDraft(ctx context.Context, c *Config) (hub.Files, error) {
	draft := c.Draft.Model
	if draft.HubRepo != "" {
		return draft.Downloads().Draft(ctx, draft.HubRepo, draft.RepoFile(), c.Draft.HeadKinds())
	}
	files, _, err := findFiles(ctx, draft, hub.Sidecars{})
	return files, err
}

// findFiles is FindModel, and can bring the sidecars in the repo of -hf, of the same revision.
func findFiles(ctx context.Context, c *Config, sidecars hub.Sidecars) (files hub.Files, names []string, err error) {
	files.Model, names = c.ModelPath, c.Serving.Names
	switch {
	case c.HubRepo != "":
		if len(names) == 0 {
			names = []string{c.HubRepo}
		}
		files, err = c.Downloads().Files(ctx, c.HubRepo, c.RepoFile(), sidecars)
	case c.modelURL != "" && c.ModelPath != "":
		err = c.Downloads().SaveURL(ctx, c.modelURL, c.ModelPath)
	case c.modelURL != "":
		files.Model, err = c.Downloads().URL(ctx, c.modelURL)
	}
	return files, names, err
}
