package slots

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"simmer/llama"
)

// fakeEngine keeps, in each cell, a hash of all that the cell was computed from. Like the
// real engine it takes wrong state without complaint, and only its logits then differ.
type fakeEngine struct {
	shape llama.Shape
	seqs  []fakeSeq
	// out has, for each span, the logits after its tokens and after each token of its draft.
	out [][][]float32
	// undo is what each sequence of the last batch was before it.
	undo     map[int]fakeSeq
	adapters []llama.ScaledAdapter

	decoded atomic.Int64
	// mu guards the hooks.
	mu sync.Mutex
	// beforeDecode may block, or fail the batch.
	beforeDecode func([]llama.Span) error
	importTime   time.Duration
	probeErr     error
}

type fakeSeq struct {
	cells, parked []*uint64
	// partial is the state of the layers that cannot be rewound, at the positions that still have it.
	partial map[int]uint64
	// patched has the tokens of its patches.
	patched []llama.Token
}

const (
	fakeCellBytes       = 64
	fakeCheckpointBytes = 4096
)

func newFake(kind string, poolSize int) *fakeEngine {
	shape := llama.Shape{
		PoolSize: poolSize, SequenceSize: poolSize, Slots: 4, Sequences: 4, BatchSize: 128, Sliced: true,
		Recurrent: kind == "hybrid", CanShift: kind == "dense", CanPatch: true, Layout: "fake", Format: "fake 1",
	}
	if kind == "swa" {
		shape.Window = 32
	}
	return &fakeEngine{shape: shape, seqs: make([]fakeSeq, shape.Sequences)}
}

func mix(a, b uint64) uint64 { return (a ^ b + 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9 }

func (f *fakeEngine) onDecode(hook func([]llama.Span) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.beforeDecode = hook
}

func (f *fakeEngine) Shape() llama.Shape { return f.shape }
func (f *fakeEngine) Adapt(adapters []llama.ScaledAdapter) error {
	f.adapters = adapters
	return nil
}

func (f *fakeEngine) Warm() error                       { return nil }
func (f *fakeEngine) Logits(span int) []float32         { return f.out[span][0] }
func (f *fakeEngine) DraftLogits(span, n int) []float32 { return f.out[span][n+1] }
func (f *fakeEngine) Clear(seq int)                     { f.seqs[seq] = fakeSeq{} }

func (f *fakeEngine) DecodeImage(int, int, *llama.Image) error { return errors.ErrUnsupported }

func (f *fakeEngine) Probe() error { return f.probeErr }

func (f *fakeEngine) Wipe() { clear(f.seqs) }

// free counts a shared cell once. Sequences share only their first cells.
func (f *fakeEngine) free() int {
	free := f.shape.PoolSize
	for i, seq := range f.seqs {
		shared := 0
		for _, earlier := range f.seqs[:i] {
			for shared < min(len(seq.cells), len(earlier.cells)) && seq.cells[shared] == earlier.cells[shared] {
				shared++
			}
		}
		free -= len(seq.cells) - shared + len(seq.parked) + len(seq.patched)
	}
	return free
}

func (f *fakeEngine) Decode(spans []llama.Span) error {
	f.mu.Lock()
	hook := f.beforeDecode
	f.mu.Unlock()
	if hook != nil {
		if err := hook(spans); err != nil {
			return err
		}
	}
	total := 0
	for _, span := range spans {
		if span.Pos != len(f.seqs[span.Seq].cells) {
			return fmt.Errorf("position %d does not follow %d cells", span.Pos, len(f.seqs[span.Seq].cells))
		}
		total += len(span.Tokens) + len(span.Draft)
	}
	if total > f.shape.BatchSize {
		return errors.New("the batch is too large")
	}
	if total > f.free() {
		return llama.ErrNoRoom
	}
	f.decoded.Add(int64(total))
	f.out, f.undo = f.out[:0], map[int]fakeSeq{}
	for _, span := range spans {
		seq := &f.seqs[span.Seq]
		f.undo[span.Seq] = *seq
		out := [][]float32{f.extend(seq, span.Tokens)}
		for i := range span.Draft {
			window := seq.partial
			if out = append(out, f.extend(seq, span.Draft[i:i+1])); !f.shape.Recurrent {
				maps.Copy(seq.partial, window)
			}
		}
		f.out = append(f.out, out)
	}
	return nil
}

func (f *fakeEngine) Settle(seq, n int) (int, error) {
	if _, has := f.seqs[seq].partial[n]; !has && f.shape.NeedsCheckpoints() {
		f.seqs[seq] = f.undo[seq]
		return len(f.seqs[seq].cells), nil
	}
	return n, f.Truncate(seq, n)
}

func (f *fakeEngine) extend(seq *fakeSeq, tokens []llama.Token) []float32 {
	var context uint64
	for _, token := range seq.patched {
		context = mix(context, uint64(token))
	}
	for _, cell := range seq.cells {
		context = mix(context, *cell)
	}
	state := seq.partial[len(seq.cells)]
	seq.partial = map[int]uint64{len(seq.cells): state}
	for _, token := range tokens {
		cell := mix(mix(context, state), uint64(token))
		seq.cells, context = append(seq.cells, &cell), mix(context, cell)
		if f.shape.NeedsCheckpoints() {
			state = mix(state, cell)
		}
		if f.shape.Recurrent {
			clear(seq.partial)
		}
		seq.partial[len(seq.cells)] = state
	}
	return []float32{float32(context >> 44), float32(context >> 24 & 0xfffff)}
}

// cold returns the logits of tokens without any cache.
func (f *fakeEngine) cold(tokens []llama.Token) []float32 { return f.extend(&fakeSeq{}, tokens) }

func (f *fakeEngine) ResumableRange(seq int) (from, to int) {
	if positions := slices.Collect(maps.Keys(f.seqs[seq].partial)); len(positions) > 0 {
		return slices.Min(positions), slices.Max(positions)
	}
	return 0, 0
}

// withSequences changes how many there are, and as many slots at most.
func (f *fakeEngine) withSequences(n int) *fakeEngine {
	f.shape.Slots, f.shape.Sequences, f.seqs = min(f.shape.Slots, n), n, make([]fakeSeq, n)
	return f
}

func (f *fakeEngine) Truncate(seq, n int) error { return f.Fork(seq, seq, n) }

func (f *fakeEngine) Rewind(seq, n int) error {
	f.seqs[seq] = fakeSeq{cells: f.seqs[seq].cells[:n]}
	return nil
}

func (f *fakeEngine) Fork(src, dst, n int) error {
	forked := fakeSeq{cells: slices.Clone(f.seqs[src].cells[:n]), patched: f.seqs[src].patched}
	if state, has := f.seqs[src].partial[n]; has {
		forked.partial = map[int]uint64{n: state}
	}
	f.seqs[dst] = forked
	return nil
}

func (f *fakeEngine) Park(seq, keep int, chunks []llama.Chunk) error {
	s := &f.seqs[seq]
	for _, chunk := range chunks {
		for _, cell := range s.cells[chunk.From:chunk.To] {
			*cell++
			s.parked = append(s.parked, cell)
		}
	}
	s.cells = s.cells[:keep]
	return nil
}

func (f *fakeEngine) Unpark(seq, end int) {
	s := &f.seqs[seq]
	n := end - len(s.cells)
	s.cells, s.parked = append(s.cells, s.parked[:n]...), s.parked[n:]
}

func (f *fakeEngine) DropParked(seq int) { f.seqs[seq].parked = nil }

func (f *fakeEngine) Patch(seq, _ int, patches []llama.Patch) error {
	for _, patch := range patches {
		if len(patch.Tokens) > f.free() {
			return llama.ErrNoRoom
		}
		f.seqs[seq].patched = slices.Concat(f.seqs[seq].patched, patch.Tokens)
		f.decoded.Add(int64(len(patch.Tokens)))
	}
	return nil
}

func (f *fakeEngine) Checkpoint(seq, n int, allocate llama.Allocator) ([]byte, error) {
	data, err := allocate(fakeCheckpointBytes)
	if err == nil {
		binary.LittleEndian.PutUint64(data, f.seqs[seq].partial[n])
	}
	return data, err
}

func (f *fakeEngine) Restore(seq int, checkpoint []byte) error {
	f.seqs[seq].partial = map[int]uint64{len(f.seqs[seq].cells): binary.LittleEndian.Uint64(checkpoint)}
	return nil
}

func (f *fakeEngine) Export(seq, from, to int, allocate llama.Allocator) ([]byte, error) {
	data, err := allocate((to - from) * fakeCellBytes)
	if err != nil {
		return nil, err
	}
	binary.LittleEndian.PutUint64(data[8:], uint64(from))
	for i, cell := range f.seqs[seq].cells[from:to] {
		binary.LittleEndian.PutUint64(data[i*fakeCellBytes:], *cell)
	}
	return data, nil
}

func (f *fakeEngine) Shorten(block []byte, end int, allocate llama.Allocator) ([]byte, error) {
	data, err := allocate((end - int(binary.LittleEndian.Uint64(block[8:]))) * fakeCellBytes)
	copy(data, block)
	return data, err
}

func (f *fakeEngine) Import(seq, from, to int, block []byte) error {
	time.Sleep(f.importTime)
	if len(block)/fakeCellBytes > f.free() {
		return errors.New("refused")
	}
	start := int(binary.LittleEndian.Uint64(block[8:]))
	for pos := from; pos < to; pos++ {
		f.seqs[seq].cells = append(f.seqs[seq].cells, new(binary.LittleEndian.Uint64(block[(pos-start)*fakeCellBytes:])))
	}
	return nil
}
