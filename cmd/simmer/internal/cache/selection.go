package cache

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"simmer/cmd/simmer/internal/flags"
	"simmer/server"
	"simmer/slots"
)

// saltFlag is the cache commands' own. To a server, the salt comes with each request.
const saltFlag = "--cache-salt"

var selectionFlags = []string{"--cache-dir", "-m", "--shard", "-hf", "--hf-file", "--api-key", "--api-key-file", saltFlag}

func splitSalts(args []string) (salts, rest []string, err error) {
	for ; len(args) > 0; args = args[1:] {
		name, salt, attached := strings.Cut(args[0], "=")
		if flags.Dashed(name) != saltFlag {
			rest = append(rest, args[0])
			continue
		}
		if !attached && len(args) > 1 {
			salt, args = args[1], args[1:]
		}
		if salt == "" || !attached && strings.HasPrefix(salt, "--") {
			return nil, nil, errors.New(saltFlag + " needs a value: the cache_salt that requests were sent with")
		}
		salts = append(salts, salt)
	}
	return salts, rest, nil
}

// selectStored returns the part of the cache that the flags name.
func selectStored(ctx context.Context, c *flags.Config, salts []string) (selection slots.Selection, err error) {
	if keys := c.Server.APIKeys; len(keys)+len(salts) > 0 {
		for _, key := range orEmpty(keys) {
			for _, salt := range orEmpty(salts) {
				selection.Namespaces = append(selection.Namespaces, server.CacheNamespace(key, salt))
			}
		}
	}
	if !c.NamesModel() {
		if len(c.Weights.Shards) > 0 {
			err = errors.New("--shard needs the model that it belongs to: give -m or -hf")
		}
		return selection, err
	}
	c.Offline = true
	path, _, err := flags.FindModel(ctx, c)
	if err != nil {
		return selection, err
	}
	if selection.Model, err = slots.HashModel(ctx, c.Weights.Files(path)); err != nil {
		return selection, fmt.Errorf("a model's cache is found by the hash of its files: %w", err)
	}
	return selection, nil
}

func orEmpty(values []string) []string {
	if len(values) == 0 {
		return []string{""}
	}
	return values
}
