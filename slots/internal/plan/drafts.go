package plan

// DraftSource is where a draft comes from.
type DraftSource int

// DraftSources is their number.
const (
	FromNGrams DraftSource = iota
	FromHead
	FromModel
	DraftSources
)

func (s DraftSource) String() string { return [...]string{"ngram", "head", "model"}[s] }

// DraftCount counts the guessed tokens that were decoded, and those of them that were right.
type DraftCount struct{ Drafted, Accepted int }

// DraftCounts has the total, and its parts.
type DraftCounts struct {
	DraftCount
	BySource [DraftSources]DraftCount
}

// AddDrafts adds to a source and to the total.
func (c *DraftCounts) AddDrafts(source DraftSource, n DraftCount) {
	for _, sum := range [...]*DraftCount{&c.DraftCount, &c.BySource[source]} {
		sum.Drafted += n.Drafted
		sum.Accepted += n.Accepted
	}
}
