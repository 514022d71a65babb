package hub

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
)

// A snapshot without a sidecar does not tell whether its commit has one. So the cache notes each commit's
// sidecars, for when the Hub cannot be asked.

// notePath keeps the name that caches have from when only projectors were noted.
func (c repoCache) notePath(commit string) string {
	return filepath.Join(c.dir, "simmer", commit+".projectors.json")
}

// notedSidecars knows nothing of a snapshot that another program made.
func (c repoCache) notedSidecars(commit string) (paths []string, known bool) {
	data, err := os.ReadFile(c.notePath(commit))
	known = err == nil && json.Unmarshal(data, &paths) == nil
	return paths, known
}

// noteSidecars does nothing for a commit without a snapshot, or in a cache that is read-only.
func (c repoCache) noteSidecars(latest listing) {
	sidecars := slices.DeleteFunc(latest.paths(), func(p string) bool { return sidecarKind(p) == "" })
	_, err := os.Stat(c.snapshotPath(latest.commit, ""))
	if noted, known := c.notedSidecars(latest.commit); known && slices.Equal(noted, sidecars) || err != nil {
		return
	}
	data, err := json.Marshal(sidecars)
	if name := c.notePath(latest.commit); err == nil && os.MkdirAll(filepath.Dir(name), dirMode) == nil {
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
func (c repoCache) withProjector(models []cachedModel) (cachedModel, projectorState) {
	for _, m := range models {
		noted, known := c.notedSidecars(m.commit)
		if pickSidecar(c.paths(m.commit), m.path, ProjectorKind) != nil || known && pickSidecar(noted, m.path, ProjectorKind) == nil {
			return m, projectorSettled
		}
		if !known && !c.everHadProjector(m.path) {
			return m, projectorUnknown
		}
	}
	return models[0], projectorMissing
}

// withSidecars returns the best of the models, with the wanted sidecars that its own snapshot has.
// lacksHead means that its commit is known to have a head that is not there.
func (c repoCache) withSidecars(models []cachedModel, wanted Sidecars) (files Files, projector projectorState, lacksHead bool) {
	if len(models) == 0 {
		return Files{}, projectorSettled, false
	}
	m := models[0]
	if wanted.Projector {
		m, projector = c.withProjector(models)
	}
	paths := c.paths(m.commit)
	files.Model = c.snapshotPath(m.commit, m.path)
	if found := pickSidecar(paths, m.path, ProjectorKind); wanted.Projector && found != nil {
		files.Projector = c.snapshotPath(m.commit, found[0])
	}
	if found := pickHead(paths, m.path, wanted.Heads); found != nil {
		files.Head = c.snapshotPath(m.commit, found[0])
	}
	noted, _ := c.notedSidecars(m.commit)
	return files, projector, files.Head == "" && pickHead(noted, m.path, wanted.Heads) != nil
}

func (c repoCache) everHadProjector(weights string) bool {
	return slices.ContainsFunc(c.commitsNewestFirst(), func(commit string) bool {
		noted, _ := c.notedSidecars(commit)
		return pickSidecar(append(noted, c.paths(commit)...), weights, ProjectorKind) != nil
	})
}
