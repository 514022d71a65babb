package llama

import (
	_ "embed"
	"slices"
	"strings"
	"sync"
)

// architecture is what the engine does for a family of models, and cannot be asked about.
// No probe at load could find it out: some wrong calls end the process, and others return success.
type architecture struct {
	name string
	// encoder means that a token sees those after it, so that no state is worth keeping.
	encoder bool
	// wholeState is as in Shape.
	wholeState bool
	// separateBuffers gives each sequence a KV buffer of its own in place of one pool. It implies wholeState.
	separateBuffers bool
	// allOutputs means that the engine returns the logits of the wrong token, unless every token of a batch has them.
	allOutputs bool
	// doubtfulWindow means that the model may report a sliding window that its cache does not have.
	doubtfulWindow bool
	// mtp means that the engine can run one NextN layer of the model as a draft head, and mtpStack the first of several.
	mtp, mtpStack bool
	// mtpNeeds are tensors that the engine loads such a layer without, and then ends the process for.
	mtpNeeds []string
	// mtpCropped means that such a head has a hidden state only for the tokens that have logits.
	mtpCropped bool
	// layerInputs means that the engine gives out the input of each layer, and lastLayerOutput also what leaves the last.
	layerInputs, lastLayerOutput bool
	// reason is why the state is not cached in blocks.
	reason string
}

//go:embed architectures.txt
var architectureTable string

var knownArchitectures = sync.OnceValue(func() map[string]architecture {
	known := map[string]architecture{}
	for line := range strings.Lines(architectureTable) {
		row, reason, _ := strings.Cut(line, "#")
		words := strings.Fields(row)
		if len(words) == 0 {
			continue
		}
		has := func(trait string) bool { return slices.Contains(words[1:], trait) }
		var needs []string
		for _, word := range words {
			if list, isNeeds := strings.CutPrefix(word, "mtp-needs="); isNeeds {
				needs = strings.Split(list, ",")
			}
		}
		known[words[0]] = architecture{
			name: words[0], encoder: has("encoder"), wholeState: has("whole") || has("separate"), separateBuffers: has("separate"),
			allOutputs: has("all-outputs"), doubtfulWindow: has("doubtful-window"), reason: strings.TrimSpace(reason),
			mtp: has("mtp"), mtpStack: has("mtp-stack"), mtpNeeds: needs, mtpCropped: has("mtp-cropped"),
			layerInputs: has("layer-inputs"), lastLayerOutput: has("last-layer-output"),
		}
	}
	return known
})

// architecture falls back on a buffer for each sequence and whole copies, which is right for every model.
func (m *Model) architecture(o ContextOptions) architecture {
	a, known := knownArchitectures()[m.architectureName()]
	a.name = m.architectureName()
	switch {
	case m.attendsAhead():
		return architecture{name: a.name, encoder: true}
	case !known:
		a.reason = "this version of Simmer does not know it"
	case o.WholeState && !a.separateBuffers:
		a.reason = "--whole-state asks for that"
	default:
		return a
	}
	a.wholeState, a.separateBuffers = true, true
	return a
}

func (a architecture) String() string {
	switch {
	case a.encoder:
		return a.name + " is an encoder, so nothing is cached"
	case a.separateBuffers:
		return a.name + " is cached as whole sequences, with a buffer of the full context for each slot, since " + a.reason
	case a.wholeState:
		return a.name + " is cached as whole sequences, since " + a.reason
	}
	return a.name + " is cached in blocks"
}
