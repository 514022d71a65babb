package llama

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// A test head is right only while its own cells hold the prompt, each with the model's features of the right position.
var headCases = map[string]struct {
	model, file string
	kind        HeadKind
}{
	"MTP on a dense model":     {"mtp-dense", "", MTP},
	"MTP on a window model":    {"mtp-swa", "", MTP},
	"MTP on a hybrid model":    {"mtp-hybrid", "", MTP},
	"MTP beside the model":     {"target-hybrid", "head-mtp", MTP},
	"EAGLE3 on a dense model":  {"target-dense", "head-eagle3", EAGLE3},
	"EAGLE3 on a hybrid model": {"target-hybrid", "head-eagle3", EAGLE3},
	"DFlash on a window model": {"mtp-swa", "head-dflash", DFlash},
	"DFlash on a hybrid model": {"target-hybrid", "head-dflash", DFlash},
}

func withHead(t *testing.T, kind HeadKind, file string) ModelOptions {
	head := &HeadOptions{Kind: kind, Weights: ModelOptions{GPULayers: -1}}
	if file != "" {
		head.Path = testkit.Model(t, file)
	}
	return ModelOptions{GPULayers: -1, Head: head}
}

// newHeadBench has 600 tokens in sequence 0.
func newHeadBench(t *testing.T, name string, weights ModelOptions) *bench {
	b := benchWith(t, name, weights, ContextOptions{Size: 4096, BatchSize: 128, Rollback: 3})
	b.tokens = testkit.Tokens(testkit.Rand(1), 600)
	b.append(0, 0, b.tokens)
	if b.shape.NeedsCheckpoints() {
		var err error
		b.checkpoint, err = b.Checkpoint(0, len(b.tokens), heap)
		require.NoError(t, err)
	}
	return b
}

func greedy(logits []float32) Token { return Token(slices.Index(logits, slices.Max(logits))) }

// reply goes on greedily from the 600 tokens in each of seqs, with drafts of two, and returns the share of drafts that began right.
func (b *bench) reply(seqs ...int) (rightShare float64) {
	const steps, length = 40, 2
	var drafts []HeadDraft
	for _, seq := range seqs {
		drafts = append(drafts, HeadDraft{Seq: seq, Pos: len(b.tokens) + 1, Last: greedy(b.append(seq, len(b.tokens), []Token{Token(300 + seq)}))})
	}
	for range steps {
		require.NoError(b.t, b.head.Draft(drafts, length))
		var spans []Span
		for _, d := range drafts {
			require.Len(b.t, d.Tokens, length)
			spans = append(spans, Span{Seq: d.Seq, Pos: d.Pos, Tokens: []Token{d.Last}, Draft: d.Tokens, WantLogits: true})
		}
		require.NoError(b.t, b.Decode(spans))
		for i, d := range drafts {
			next, right := greedy(b.Logits(i)), 0
			for ; right < length && next == d.Tokens[right]; right++ {
				next = greedy(b.DraftLogits(i, right))
			}
			held, err := b.Settle(d.Seq, d.Pos+1+right)
			require.NoError(b.t, err)
			drafts[i] = HeadDraft{Seq: d.Seq, Pos: held, Last: next}
			rightShare += float64(min(1, right)) / float64(steps*len(seqs))
		}
	}
	return rightShare
}

func (b *bench) exportAll() (blocks [][]byte) {
	for from := 0; from < len(b.tokens); from += 200 {
		block, err := b.Export(0, from, from+200, heap)
		require.NoError(b.t, err)
		blocks = append(blocks, block)
	}
	return blocks
}

func (b *bench) importAll(seq int, blocks [][]byte) {
	b.Clear(seq)
	for i, block := range blocks {
		require.NoError(b.t, b.Import(seq, 200*i, 200*(i+1), block))
	}
	b.restore(seq)
}

const headIsRight, headIsLost = 0.45, 0.15

func TestAHeadsStateFollowsForksAndBlocks(t *testing.T) {
	for name, c := range headCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newHeadBench(t, c.model, withHead(t, c.kind, c.file))
			blocks := b.exportAll()
			require.NoError(t, b.Fork(0, 1, 600))
			require.NoError(t, b.Fork(0, 2, 600))
			require.Greater(t, b.reply(0, 1), headIsRight)
			require.Greater(t, b.reply(2), headIsRight, "another sequence's reply spoiled a fork")

			b.Wipe()
			b.importAll(1, blocks)
			require.Greater(t, b.reply(1), headIsRight)

			// Blocks serve with a head and without, whichever way they were written.
			plain := newHeadBench(t, c.model, ModelOptions{GPULayers: -1})
			bare := plain.exportAll()
			plain.importAll(1, blocks)
			require.Less(t, plain.distanceFromCold(1, 600), testkit.Tolerance)
			b.importAll(1, bare)
			require.Less(t, b.distanceFromCold(1, 600), testkit.Tolerance)
			b.importAll(1, bare)
			require.Less(t, b.reply(1), headIsLost, "this head must need its state, or the test shows nothing")
			b.importAll(1, [][]byte{blocks[0], blocks[1], bare[2]})
			require.Greater(t, b.reply(1), headIsRight, "a gap lost the cells before it")
		})
	}
}

func TestAHeadExportsWhatItHasYetToRead(t *testing.T) {
	b := newHeadBench(t, "mtp-dense", withHead(t, MTP, ""))
	whole, err := b.Export(0, 400, 600, heap)
	require.NoError(t, err)
	require.NoError(t, b.Truncate(0, 590))
	b.append(0, 590, b.tokens[590:])
	again, err := b.Export(0, 400, 600, heap)
	require.NoError(t, err)
	require.Len(t, again, len(whole))

	// What is erased leaves the head's part too.
	short, err := b.Shorten(whole, 500, heap)
	require.NoError(t, err)
	half, err := b.Export(0, 400, 500, heap)
	require.NoError(t, err)
	require.Equal(t, half, short)
}

func TestAnotherHeadsCellsAreLeftOut(t *testing.T) {
	eagle := newHeadBench(t, "target-hybrid", withHead(t, EAGLE3, "head-eagle3"))
	b := newHeadBench(t, "target-hybrid", withHead(t, DFlash, "head-dflash"))
	b.importAll(1, eagle.exportAll())
	require.Less(t, b.reply(1), headIsLost)
}

func TestAHeadsCellsMoveWithAChunk(t *testing.T) {
	b := newHeadBench(t, "mtp-dense", withHead(t, MTP, ""))
	require.NoError(t, b.Park(0, 10, []Chunk{{From: 60, To: 600, At: 10}}))
	b.Unpark(0, 550)
	b.tokens = b.tokens[:550]
	require.NoError(t, b.head.Draft([]HeadDraft{{Pos: 550, Last: 300}}, 1), "a shifted reply goes on with a draft")
	require.Greater(t, b.reply(0), headIsRight)
}

func TestAHeadThatDoesNotFitIsNamed(t *testing.T) {
	for cause, c := range map[string]struct {
		model, file string
		kind        HeadKind
	}{
		"it is for qwen35, and the model is qwen3":             {"target-dense", "head-mtp", MTP},
		"it has no NextN layers":                               {"dense", "", MTP},
		"it takes hidden states of 128 numbers":                {"trained", "head-eagle3", EAGLE3},
		"the engine does not give out the layer inputs of hy_": {"mtp-dense", "head-dflash", DFlash},
		"it is eagle3, not dflash":                             {"target-dense", "head-eagle3", DFlash},
	} {
		err := CheckHead(testkit.Model(t, c.model), withHead(t, c.kind, c.file), ContextOptions{})
		require.ErrorContains(t, err, "the draft head does not fit the model: "+cause)
	}
	for _, options := range []ContextOptions{{WholeState: true}, {Embeddings: true}} {
		require.ErrorIs(t, CheckHead(testkit.Model(t, "mtp-dense"), withHead(t, MTP, ""), options), ErrHeadNotRun)
	}
}

func TestANextNLayerThatWouldEndTheProcessIsNotRun(t *testing.T) {
	file, err := os.ReadFile(testkit.Model(t, "mtp-swa"))
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, os.WriteFile(path, bytes.Replace(file, []byte("blk.8.ffn_gate.weight"), []byte("blk.8.ffn_gone.weight"), 1), 0o600))
	m, _, err := open(testkit.Model(t, "mtp-swa"), withHead(t, MTP, ""), true)
	require.NoError(t, err)
	defer m.Close()
	_, err = m.openHead(HeadOptions{Kind: MTP}, []string{path}, true)
	require.ErrorIs(t, err, ErrHeadNotRun)
	require.ErrorContains(t, err, "has no ffn_gate")
}

func TestAHeaderShowsItsHead(t *testing.T) {
	for name, want := range map[string]FileHead{
		"dense": {InModel: true}, "mtp-hybrid": {Kind: MTP, InModel: true}, "head-mtp": {Kind: MTP}, "head-eagle3": {Kind: EAGLE3}, "head-dflash": {Kind: DFlash},
	} {
		found, err := FindHead(testkit.Model(t, name), ModelOptions{})
		require.NoError(t, err)
		require.Equal(t, want, found, name)
	}
}

func TestFitCountsAHeadAndItsRollback(t *testing.T) {
	for name, c := range headCases {
		measure := func(weights ModelOptions, rollback int) (pool poolBytes, room int64) {
			weights.GPULayers = 0
			m, _, err := open(testkit.Model(t, c.model), weights, true)
			require.NoError(t, err)
			defer m.Close()
			pool, err = m.measurePool(ContextOptions{Rollback: rollback}, 8192)
			require.NoError(t, err)
			problem, _, err := m.fitProblem(testkit.Model(t, c.model), weights, FitOptions{})
			require.NoError(t, err)
			return pool, problem.room[0]
		}
		plain, plainRoom := measure(ModelOptions{}, 0)
		drafting, room := measure(withHead(t, c.kind, c.file), 0)
		require.Greater(t, drafting.state, plain.state, name)
		require.Greater(t, drafting.work, plain.work, name)
		// The layers in the model's own file count whether or not they are loaded.
		require.Equal(t, c.file != "", room < plainRoom, name)
		if c.model == "mtp-hybrid" {
			rolling, _ := measure(ModelOptions{}, 3)
			require.Greater(t, rolling.state, plain.state)
		}
	}
}
