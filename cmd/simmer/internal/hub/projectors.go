package hub

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// A snapshot without a projector does not tell whether its commit has one. So the cache notes each commit's
// projectors, for when the Hub cannot be asked.

func (c repoCache) projectorsPath(commit string) string {
	return filepath.Join(c.dir, "simmer", commit+".projectors.json")
}

// notedProjectors knows nothing of a snapshot that another program made.
func (c repoCache) notedProjectors(commit string) (paths []string, known bool) {
	data, err := os.ReadFile(c.projectorsPath(commit))
	known = err == nil && json.Unmarshal(data, &paths) == nil
	return paths, known
}

// noteProjectors does nothing for a commit without a snapshot, or in a cache that is read-only.
func (c repoCache) noteProjectors(head listing) {
	_, err := os.Stat(c.snapshotPath(head.commit, ""))
	if _, known := c.notedProjectors(head.commit); known || err != nil {
		return
	}
	data, err := json.Marshal(slices.DeleteFunc(head.paths(), func(p string) bool { return !projectorName.MatchString(path.Base(p)) }))
	if name := c.projectorsPath(head.commit); err == nil && os.MkdirAll(filepath.Dir(name), dirMode) == nil {
		_ = os.WriteFile(name, data, fileMode) // a note that is cut short does not parse, and is written again
	}
}

// projectorState says how a cached model stands with its projector.
type projectorState int

const (
	// projectorSettled means that it is there, or that the model needs none.
	projectorSettled projectorState = iota
	projectorUnknown
	projectorMissing
)

// withProjector returns the first of the models that has its projector in the same snapshot or needs none, and else the first.
func (c repoCache) withProjector(models []cachedModel) (Files, projectorState) {
	for _, m := range models {
		files := Files{Model: c.snapshotPath(m.commit, m.path)}
		if found := pickProjector(c.paths(m.commit), m.path); len(found) > 0 {
			files.Projector = c.snapshotPath(m.commit, found[0])
			return files, projectorSettled
		}
		noted, known := c.notedProjectors(m.commit)
		if known && len(pickProjector(noted, m.path)) == 0 {
			return files, projectorSettled
		}
		if !known && !c.everHadProjector(m.path) {
			return files, projectorUnknown
		}
	}
	return Files{Model: c.firstPath(models)}, projectorMissing
}

func (c repoCache) everHadProjector(weights string) bool {
	return slices.ContainsFunc(c.commitsNewestFirst(), func(commit string) bool {
		noted, _ := c.notedProjectors(commit)
		return len(pickProjector(append(noted, c.paths(commit)...), weights)) > 0
	})
}
