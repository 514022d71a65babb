package llama

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

var splitName = regexp.MustCompile(`^(.*)-\d{5}-of-(\d{5})\.gguf$`)

// ModelFiles lists the files of the model at path: all parts of a split one, in order.
func ModelFiles(path string) []string {
	match := splitName.FindStringSubmatch(path)
	if match == nil {
		return []string{path}
	}
	count, _ := strconv.Atoi(match[2])
	files := make([]string, max(1, count))
	for i := range files {
		files[i] = fmt.Sprintf("%s-%05d-of-%s.gguf", match[1], i+1, match[2])
	}
	return files
}

// Files lists what Load reads for the model at path: its parts in order, and then the other Shards.
func (o ModelOptions) Files(path string) []string {
	parts := ModelFiles(path)
	var extras []string
	for _, shard := range o.Shards {
		sameName := func(part string) bool { return filepath.Base(part) == filepath.Base(shard) }
		if i := slices.IndexFunc(parts, sameName); i >= 0 && len(parts) > 1 {
			parts[i] = shard
		} else if shard != parts[0] && !slices.Contains(extras, shard) {
			extras = append(extras, shard)
		}
	}
	if len(extras) > 0 {
		// An extra shard may stand in for the part with the per-layer embeddings. The engine reports any other gap.
		parts = append(parts[:1], slices.DeleteFunc(parts[1:], isMissing)...)
	}
	return append(parts, extras...)
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, os.ErrNotExist)
}

// watchFile returns a function that fails if the file has been written or replaced since. An adapter or a projector
// is read once for its hash and once for its weights, and both must be of the same content.
func watchFile(path string) (checkUnchanged func() error) {
	stamp := func() string {
		var s unix.Stat_t
		err := unix.Stat(path, &s)
		return fmt.Sprint(s.Dev, s.Ino, s.Size, s.Ctim, err)
	}
	before := stamp()
	return func() error {
		if stamp() != before {
			return fmt.Errorf("%s changed while it was being loaded: try again once it is complete", path)
		}
		return nil
	}
}

// checkGGUF names the usual reasons why a file is not a model.
func checkGGUF(path string) error {
	var head []byte
	file, err := os.Open(path)
	if err == nil {
		head, err = io.ReadAll(io.LimitReader(file, 64))
		err = errors.Join(err, file.Close())
	}
	switch text := string(head); {
	case err != nil:
		return fmt.Errorf("cannot read the model: %w", err)
	case strings.HasPrefix(text, "GGUF"):
		return nil
	case text == "":
		return fmt.Errorf("%s is not a GGUF file: it is empty", path)
	case strings.HasPrefix(text, "version https://git-lfs"):
		return fmt.Errorf("%s is not a GGUF file but a Git LFS pointer: run git lfs pull", path)
	case strings.HasPrefix(strings.TrimSpace(text), "<"):
		return fmt.Errorf("%s is not a GGUF file but a web page: download the file itself", path)
	default:
		return fmt.Errorf("%s is not a GGUF file", path)
	}
}

var cutOffMessage = regexp.MustCompile(`within the file bounds|failed to read|exceeds remaining|end of file`)

func explainLoadFailure(path string, cause error) error {
	if cutOffMessage.MatchString(cause.Error()) {
		return fmt.Errorf("%s is cut off or damaged, download it again (%w)", path, cause)
	}
	return fmt.Errorf("cannot load %s: %w", path, cause)
}
