package flags

import (
	"slices"

	"simmer/cmd/simmer/internal/hub"
)

// HeadKinds are the kinds of draft head to take from a repo, the preferred first.
func (d draftConfig) HeadKinds() []string {
	return slices.DeleteFunc(slices.Clone(hub.HeadKinds), func(kind string) bool {
		return d.isOff() || d.Types != nil && !slices.Contains(d.Types, "draft-"+kind)
	})
}

// RepoHeadKinds is HeadKinds for the served model's own repo, which -md and -hfd override.
func (d draftConfig) RepoHeadKinds() []string {
	if d.Model.NamesModel() {
		return nil
	}
	return d.HeadKinds()
}
