package flags

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheKindsOfHeadToFetch(t *testing.T) {
	for types, want := range map[string]string{
		"": "mtp dflash eagle3", "none": "", "ngram-mod,draft-simple": "", "draft-eagle3,ngram-mod,draft-mtp": "mtp eagle3",
	} {
		d := defaultDraftConfig()
		if types != "" {
			d.Types = splitList(types)
		}
		assert.Equal(t, want, strings.Join(d.RepoHeadKinds(), " "), types)
		d.Model.HubRepo = "org/draft"
		assert.Empty(t, d.RepoHeadKinds(), types)
		assert.Equal(t, want, strings.Join(d.HeadKinds(), " "), types)
		d.MaxTokens = 0
		assert.Empty(t, d.HeadKinds(), types)
	}
}
