package hub

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Cached lists the whole models in the cache, each as ORG/REPO:QUANT.
func Cached() ([]string, error) {
	env, err := readEnvironment()
	if err != nil {
		return nil, err
	}
	var specs []string
	folders, _ := os.ReadDir(env.cacheDir)
	for _, folder := range folders {
		name, isModel := strings.CutPrefix(folder.Name(), "models--")
		if !isModel {
			continue
		}
		repo := strings.ReplaceAll(name, "--", "/")
		cache := newRepoCache(env.cacheDir, repo)
		for _, commit := range cache.commitsNewestFirst() {
			for _, m := range wholeModels(cache.paths(commit)) {
				specs = append(specs, repo+":"+m.quant())
			}
		}
	}
	slices.Sort(specs)
	return slices.Compact(specs), nil
}

// cachedModel is a whole model in a snapshot, by the path of its first part.
type cachedModel struct{ commit, path string }

// firstPath returns "" for no models.
func (c repoCache) firstPath(models []cachedModel) string {
	if len(models) == 0 {
		return ""
	}
	return c.snapshotPath(models[0].commit, models[0].path)
}

// find looks in the cache alone for what suits pick, the newest first. It searches every
// snapshot, since main moves on when any other file of the repo is fetched.
func (c repoCache) find(pick picker) (found []cachedModel) {
	for _, commit := range c.commitsNewestFirst() {
		isDamaged := func(part string) bool { return !isGGUF(c.snapshotPath(commit, part)) }
		if parts, err := pick(c.paths(commit)); err == nil && len(parts) > 0 && !slices.ContainsFunc(parts, isDamaged) {
			found = append(found, cachedModel{commit, parts[0]})
		}
	}
	return found
}

// findModels prefers the better default quant to the newer snapshot. A file, if named, overrides the quant.
func (c repoCache) findModels(quant, file string) (found []cachedModel) {
	if file != "" {
		return c.find(pickFile(file))
	}
	for _, wanted := range quantsToTry(quant) {
		found = append(found, c.find(func(paths []string) ([]string, error) {
			m, _ := matchQuant(wholeModels(paths), wanted)
			return m.parts, nil
		})...)
	}
	return found
}

// commitsNewestFirst lists the snapshots: main's, then by time of last change.
func (c repoCache) commitsNewestFirst() []string {
	entries, err := os.ReadDir(filepath.Join(c.dir, "snapshots"))
	if err != nil {
		return nil
	}
	var commits []string
	changed := map[string]time.Time{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			commits = append(commits, entry.Name())
			changed[entry.Name()] = info.ModTime()
		}
	}
	slices.SortFunc(commits, func(a, b string) int { return changed[b].Compare(changed[a]) })
	if i := slices.Index(commits, c.mainCommit()); i > 0 {
		commits = slices.Concat(commits[i:i+1], commits[:i], commits[i+1:])
	}
	return commits
}

// paths lists the files of a snapshot. What cannot be read counts as absent.
func (c repoCache) paths(commit string) []string {
	var paths []string
	snapshot := os.DirFS(c.snapshotPath(commit, ""))
	// The visitor returns no error, so neither does the walk.
	_ = fs.WalkDir(snapshot, ".", func(path string, _ fs.DirEntry, _ error) error {
		// Stat follows the link, whose blob may have been deleted.
		if info, err := fs.Stat(snapshot, path); err == nil && info.Mode().IsRegular() {
			paths = append(paths, path)
		}
		return nil
	})
	slices.Sort(paths) // the order of a listing, for the same choice
	return paths
}

// wholeModels lists the models that have all their parts.
func wholeModels(paths []string) []model {
	return slices.DeleteFunc(modelsIn(paths), func(m model) bool {
		_, missing := m.missingPart(paths)
		return missing
	})
}
