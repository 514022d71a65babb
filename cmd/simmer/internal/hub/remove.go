package hub

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
)

func cacheOf(spec string) (c repoCache, repo, quant string, err error) {
	if repo, quant, err = parseSpec(spec); err != nil {
		return c, "", "", err
	}
	env, err := readEnvironment()
	return newRepoCache(env.cacheDir, repo), repo, quant, err
}

// Describe returns the name under which Cached lists the model of a spec, or "" if that is not downloaded,
// and the kinds of sidecar that are downloaded for it. A file of the repo, if named, overrides the quant.
func Describe(spec, file string) (name string, sidecars []string) {
	c, repo, quant, err := cacheOf(spec)
	if err != nil {
		return "", nil
	}
	found := c.firstPath(c.findModels(quant, file))
	for _, commit := range c.commitsNewestFirst() {
		paths := c.paths(commit)
		for _, m := range wholeModels(paths) {
			if c.snapshotPath(commit, m.parts[0]) == found {
				for _, file := range sidecarsOf(paths, m.parts[0]) {
					sidecars = append(sidecars, sidecarKind(file))
				}
				return repo + ":" + m.quant(), slices.Compact(sidecars)
			}
		}
	}
	return "", nil
}

// Remove deletes a model that Cached lists, from every revision, with the sidecars that no other quant uses.
// Given a kind of sidecar, it deletes that alone, for all that use it. The repo's other files stay.
func Remove(name, onlySidecar string) error {
	c, _, quant, err := cacheOf(name)
	if err != nil {
		return err
	}
	var doomed, kept []string
	for _, commit := range c.commitsNewestFirst() {
		paths := c.paths(commit)
		own := filesOnlyOf(paths, quant, onlySidecar)
		for _, file := range paths {
			if slices.Contains(own, file) {
				doomed = append(doomed, c.snapshotPath(commit, file))
			} else {
				kept = append(kept, c.blobBehind(c.snapshotPath(commit, file)))
			}
		}
	}
	if len(doomed) == 0 && onlySidecar == "" {
		return fmt.Errorf("%s is not in %s", name, c.dir)
	}
	for _, file := range doomed {
		blob := c.blobBehind(file)
		err = errors.Join(err, os.Remove(file))
		if blob != "" && !slices.Contains(kept, blob) {
			err = errors.Join(err, removeIfThere(blob))
		}
	}
	return err
}

func filesOnlyOf(paths []string, quant, onlySidecar string) (files []string) {
	var needed []string
	for _, m := range wholeModels(paths) {
		switch {
		case m.quant() == quant && onlySidecar != "":
			files = append(files, pickSidecar(paths, m.parts[0], onlySidecar)...)
		case m.quant() == quant:
			files = slices.Concat(files, m.parts, sidecarsOf(paths, m.parts[0]))
		case onlySidecar == "":
			needed = append(needed, sidecarsOf(paths, m.parts[0])...)
		}
	}
	return slices.DeleteFunc(files, func(file string) bool { return slices.Contains(needed, file) })
}

// blobBehind returns "" for a file that is no link into the repo's own blobs.
func (c repoCache) blobBehind(file string) string {
	target, err := os.Readlink(file)
	if blob := c.blobPath(path.Base(target)); err == nil && filepath.Join(filepath.Dir(file), target) == blob {
		return blob
	}
	return ""
}

// DropPartial deletes the unfinished files of these blobs of the repo, but for those that a process is still writing.
func DropPartial(spec string, blobs []string) error {
	c, _, _, err := cacheOf(spec)
	if err != nil {
		return err
	}
	for _, blob := range blobs {
		partial := c.blobPath(blob + ".incomplete")
		if _, statErr := os.Stat(partial); errors.Is(statErr, fs.ErrNotExist) {
			continue // the folder of locks may be gone too
		}
		lock := flock.New(filepath.Join(c.locksDir, blob+".lock"), flock.SetPermissions(fileMode))
		locked, lockErr := lock.TryLock()
		if locked {
			lockErr = errors.Join(removeIfThere(partial), lock.Unlock())
		}
		err = errors.Join(err, lockErr)
	}
	return err
}

func removeIfThere(file string) error {
	if err := os.Remove(file); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
