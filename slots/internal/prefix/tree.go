// Package prefix indexes cached state by the tokens before it, and ranks it for
// eviction. It holds no state itself, does no I/O and reads no clock.
//
// Invariants:
//   - A node's tokens never change, so its block can be stored once and shared.
//   - A child starts anywhere after its parent's start, up to its end. A fork
//     therefore splits nothing, and matching is still exact to the token.
//   - Nodes may overlap, since servers that share a folder cut blocks differently.
//   - No item scores above its node, nor a node above its parent.
package prefix

import (
	"cmp"
	"slices"
	"time"
)

// BlockTokens is the most tokens in a node.
const BlockTokens = 512

// minShared is the fewest tokens for which a fork depends on another branch's
// block. Below it, storing them again is cheaper than importing that block.
const minShared = 32

// Item is a piece of engine state: a node's block, or a checkpoint.
type Item struct {
	Node *Node
	// Pos is a checkpoint's position, after its node's start and up to its end. It is 0 for a block.
	Pos   int
	Bytes int64
	InRAM bool
	// OnDisk means that the state is there; Listed, that the tokens are.
	OnDisk bool
	Listed bool
	// Name identifies the item on disk, and is zero until it is first needed.
	Name  [32]byte
	Score float64
	Uses  int
	// Owner is whose share of RAM the item counts toward. It must not change while the item is in a Ranking.
	Owner string
	// rank is the item's place in a Ranking, from 1, or 0 if it is in none.
	rank int
}

// Held reports whether some tier has the item's state.
func (i *Item) Held() bool { return i.InRAM || i.OnDisk }

// Depth orders the items of one path: each needs only shallower ones.
func (i *Item) Depth() int {
	if i.Pos > 0 {
		return 2*i.Pos - 1
	}
	return 2 * i.Node.Start
}

// Node is a run of tokens that follows a prefix. A root has none.
type Node struct {
	Parent      *Node
	Namespace   string
	Start       int
	Tokens      []int32
	Block       Item
	Checkpoints []*Item
	// UsedAt is when all of its tokens were last stored, or zero if that was before this run.
	UsedAt time.Time
	// References keeps Prune from a node whose state is on its way.
	References int
	children   []*Node
}

// NewRoot returns the empty tree of a namespace.
func NewRoot(namespace string) *Node { return &Node{Namespace: namespace} }

// End is the position after the node's last token.
func (n *Node) End() int { return n.Start + len(n.Tokens) }

// IsLeaf reports whether nothing follows the node.
func (n *Node) IsLeaf() bool { return len(n.children) == 0 }

// Child returns the child with these tokens, adding it if need be.
func (n *Node) Child(start int, tokens []int32) *Node {
	for _, child := range n.children {
		if child.Start == start && slices.Equal(child.Tokens, tokens) {
			return child
		}
	}
	child := &Node{Parent: n, Namespace: n.Namespace, Start: start, Tokens: slices.Clone(tokens)}
	child.Block.Node = child
	n.children = append(n.children, child)
	return child
}

// Checkpoint returns the node's checkpoint at pos, adding an empty one if need be.
func (n *Node) Checkpoint(pos int) *Item {
	for _, checkpoint := range n.Checkpoints {
		if checkpoint.Pos == pos {
			return checkpoint
		}
	}
	checkpoint := &Item{Node: n, Pos: pos}
	n.Checkpoints = append(n.Checkpoints, checkpoint)
	return checkpoint
}

// Path returns all tokens from position 0 to the node's end.
func (n *Node) Path() []int32 {
	tokens := make([]int32, n.End())
	for end := n.End(); n.Parent != nil; n, end = n.Parent, n.Start {
		copy(tokens[n.Start:end], n.Tokens)
	}
	return tokens
}

// Prune removes n and its ancestors for as long as nothing is left in or below them.
// It calls removed with each item that leaves the tree.
func (n *Node) Prune(removed func(*Item)) {
	for ; n.Parent != nil && n.References == 0; n = n.Parent {
		n.Checkpoints = slices.DeleteFunc(n.Checkpoints, func(checkpoint *Item) bool {
			if !checkpoint.Held() {
				removed(checkpoint)
			}
			return !checkpoint.Held()
		})
		if n.Block.Held() || len(n.Checkpoints) > 0 || !n.IsLeaf() {
			return
		}
		n.Parent.children = slices.DeleteFunc(n.Parent.children, func(child *Node) bool { return child == n })
		removed(&n.Block)
	}
}

// Span says that a node agrees with some tokens from its start up to End.
type Span struct {
	Node *Node
	End  int
}

func (s Span) whole() bool { return s.End == s.Node.End() }

// substantial reports whether the span is more than a chance agreement.
func (s Span) substantial() bool { return s.whole() || s.End-s.Node.Start >= minShared }

// Common returns the length of the longest common prefix.
func Common(a, b []int32) int {
	// Arrays are compared many tokens at a time.
	const stride = 64
	n, end := 0, min(len(a), len(b))
	for n+stride <= end && *(*[stride]int32)(a[n:]) == *(*[stride]int32)(b[n:]) {
		n += stride
	}
	for n < end && a[n] == b[n] {
		n++
	}
	return n
}

// walk visits the nodes that agree with tokens, parents first, and goes below those that visit accepts.
func (s Span) walk(tokens []int32, visit func(Span) bool) {
	for _, child := range s.Node.children {
		if child.Start > s.End {
			continue
		}
		span := Span{child, child.Start + Common(child.Tokens, tokens[child.Start:])}
		if span.End > child.Start && visit(span) {
			span.walk(tokens, visit)
		}
	}
}

// Match is all that a tree knows of some tokens, in order of start.
type Match []Span

// Match looks tokens up from the root n, and changes nothing.
func (n *Node) Match(tokens []int32) Match {
	var match Match
	Span{Node: n}.walk(tokens, func(span Span) bool {
		match = append(match, span)
		return true
	})
	return match.Join(nil)
}

// Join adds what another tree knows of the same tokens.
func (m Match) Join(other Match) Match {
	m = append(m, other...)
	slices.SortStableFunc(m, func(a, b Span) int { return cmp.Compare(a.Node.Start, b.Node.Start) })
	return m
}

// Insert makes the root n know tokens, and returns the nodes along them. Any of
// those without a block lies wholly within tokens, so that its block can be made.
// If the tokens are growing, it adds no short node after another.
func (n *Node) Insert(tokens []int32, growing bool) []*Node {
	last := Span{Node: n}
	last.walk(tokens, func(span Span) bool {
		usable := span.whole() || span.Node.Block.Held() && (span.substantial() || span.End == len(tokens))
		if usable && (span.End > last.End || span.End == last.End && !last.Node.Block.Held()) {
			last = span
		}
		return usable
	})
	for last.End < len(tokens) && (!growing || last.End == 0 || len(tokens)-last.End >= BlockTokens) {
		end := min(last.End+BlockTokens, len(tokens))
		last = Span{last.Node.Child(last.End, tokens[last.End:end]), end}
	}
	var path []*Node
	for node := last.Node; node != n; node = node.Parent {
		path = append(path, node)
	}
	slices.Reverse(path)
	return path
}

// Known is how many of the tokens the tree has seen, with or without their state.
func (m Match) Known() int {
	known := 0
	for _, span := range m {
		known = max(known, span.End)
	}
	return known
}

// Piece is the part of a block that a restore takes.
type Piece struct {
	Block    *Item
	From, To int
}

// Cover returns pieces that follow each other from position from, as far as the blocks that usable accepts reach.
func (m Match) Cover(from int, usable func(*Item) bool) []Piece {
	var pieces []Piece
	for next := 0; ; {
		best := Piece{From: from, To: from}
		for ; next < len(m) && m[next].Node.Start <= from; next++ {
			if span := m[next]; span.End > best.To && usable(&span.Node.Block) {
				best.Block, best.To = &span.Node.Block, span.End
			}
		}
		if best.Block == nil {
			return pieces
		}
		pieces, from = append(pieces, best), best.To
	}
}

// Checkpoints returns the held checkpoints within the match, in order of position.
func (m Match) Checkpoints() []*Item {
	var found []*Item
	for _, span := range m {
		for _, checkpoint := range span.Node.Checkpoints {
			if checkpoint.Pos <= span.End && checkpoint.Held() {
				found = append(found, checkpoint)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b *Item) int { return cmp.Compare(a.Pos, b.Pos) })
	return found
}
