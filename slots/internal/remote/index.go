package remote

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json/v2"
	"errors"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"simmer/slots/internal/disk"
	"simmer/slots/internal/prefix"
)

const (
	// Stride is how many tokens lie between two pages of the index. Servers cut blocks
	// where they please, so only positions that all agree on can name a page.
	Stride = 256
	// parallel is how many pages are read or written at once.
	parallel = 8
	maxPage  = 16 << 20
)

// Prompt is tokens, with all else that decides whom their state may serve.
type Prompt struct {
	Scope     disk.Scope `json:"scope"`
	Namespace string     `json:"namespace"`
	Tokens    []int32    `json:"-"`
}

// pageNames returns, at each i, the name of the page for the first i × Stride tokens.
func (p Prompt) pageNames() []disk.Name {
	digest := sha256.New()
	_ = json.MarshalWrite(digest, p) // it has only valid strings
	names := make([]disk.Name, len(p.Tokens)/Stride+1)
	for i := 1; i < len(names); i++ {
		_ = binary.Write(digest, binary.LittleEndian, p.Tokens[(i-1)*Stride:i*Stride])
		digest.Sum(names[i][:0])
	}
	return names
}

// Copy describes an item's object. It is zero if there is none.
type Copy struct {
	Bytes int64 `json:"bytes,omitzero"`
	// Stored is when it was written, in Unix milliseconds.
	Stored int64 `json:"stored,omitzero"`
}

// Line is an item in a page. A page lists all that a prompt needs from position 0, parents first.
type Line struct {
	// Parent numbers the line of the block that the item starts in, from 1. It is 0 at position 0.
	Parent int `json:"parent"`
	Pos    int `json:"pos"`
	// Shared is how many of a block's tokens are the prompt's, and Rest is the others. A checkpoint has neither.
	Shared int     `json:"shared,omitzero"`
	Rest   []int32 `json:"rest,omitempty"`
	Copy
}

// Publish writes the pages of a prompt from the one that position from lies on. The lines are in order of position.
func (s *Store) Publish(ctx context.Context, p Prompt, lines []Line, from int) error {
	names := p.pageNames()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i := max(1, from/Stride); i < len(names) && ctx.Err() == nil; i++ {
		group.Go(func() error {
			page, err := json.Marshal(p.page(lines, i*Stride))
			if err != nil {
				return err
			}
			return s.put(ctx, s.key("index", names[i]), page)
		})
	}
	stopped := context.Cause(ctx)
	return cmp.Or(group.Wait(), stopped)
}

// page keeps the lines up to the next page, and spells out the tokens after end, where its readers may differ.
func (p Prompt) page(lines []Line, end int) (page []Line) {
	for _, line := range lines {
		if line.Pos >= end+Stride {
			break
		}
		if shared := max(0, end-line.Pos); shared < line.Shared {
			line.Shared, line.Rest = shared, slices.Concat(p.Tokens[line.Pos+shared:line.Pos+line.Shared], line.Rest)
		}
		page = append(page, line)
	}
	return page
}

// Found is an item that a page lists.
type Found struct {
	disk.Entry
	Copy
}

// Find returns the items of the prompt's last page, parents first. It looks no further back
// than the page that position from lies on. A damaged page counts as missing.
func (s *Store) Find(ctx context.Context, p Prompt, from int) ([]Found, error) {
	names := p.pageNames()
	var best []Line
	var end int
	for low, high := max(1, from/Stride), len(names)-1; low <= high; {
		probes := spread(low, high)
		pages := make([][]Line, len(probes))
		group, ctx := errgroup.WithContext(ctx)
		for i, probe := range probes {
			group.Go(func() (err error) {
				pages[i], err = s.readPage(ctx, names[probe])
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		last := len(pages) - 1
		for ; last >= 0 && pages[last] == nil; last-- {
			high = probes[last] - 1
		}
		if last < 0 {
			break
		}
		best, end, low = pages[last], probes[last]*Stride, probes[last]+1
	}
	p.Tokens = p.Tokens[:end]
	return p.resolve(best), nil
}

// spread picks the pages to try at once. The first two settle the usual case, in which the store has nothing new.
func spread(low, high int) []int {
	probes := []int{low}
	for i := 0; i < parallel-1 && low < high; i++ {
		probes = append(probes, low+1+i*(high-low-1)/(parallel-2))
	}
	return slices.Compact(probes)
}

// readPage returns nil for a page that is missing or damaged.
func (s *Store) readPage(ctx context.Context, name disk.Name) (page []Line, err error) {
	err = s.get(ctx, s.key("index", name), func(body io.Reader, _ int64) error {
		return json.UnmarshalRead(io.LimitReader(body, maxPage), &page)
	})
	if errors.Is(err, ErrLost) {
		return nil, nil
	}
	return page, err
}

// resolve names the items of the page for all of the prompt's tokens, up to a line that makes no sense.
func (p Prompt) resolve(page []Line) (found []Found) {
	for i, line := range page {
		header := disk.Header{Scope: p.Scope, Namespace: p.Namespace, Pos: line.Pos, Tokens: line.Rest}
		hasParent := line.Parent == 0 || line.Parent > 0 && line.Parent <= i && !found[line.Parent-1].IsCheckpoint()
		hasTokens := line.Pos >= 0 && line.Shared >= 0 && line.Shared <= max(0, len(p.Tokens)-line.Pos)
		if !hasParent || !hasTokens || line.Shared+len(line.Rest) > prefix.BlockTokens {
			break
		}
		if line.Shared > 0 {
			header.Tokens = slices.Concat(p.Tokens[line.Pos:line.Pos+line.Shared], line.Rest)
		}
		if line.Parent > 0 {
			header.Parent = hex.EncodeToString(found[line.Parent-1].Name[:])
		}
		found = append(found, Found{disk.NewEntry(header), line.Copy})
	}
	return found
}
