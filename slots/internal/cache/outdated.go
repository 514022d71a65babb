package cache

import (
	"cmp"
	"slices"

	"simmer/slots/internal/disk"
	"simmer/slots/internal/prefix"
)

// outdatedPaths returns the ends of the paths that another engine version wrote, most valuable first.
func outdatedPaths(entries []disk.Entry, current disk.Scope) []*prefix.Node {
	byName := map[disk.Name]*prefix.Item{}
	var nodes []*prefix.Node
	for _, entry := range entries {
		if entry.Scope.Model != current.Model || entry.Scope.Layout != current.Layout || entry.Scope.Engine == current.Engine {
			continue
		}
		// A pin is computed again by the server that still has it.
		if prefix.IsPin(entry.Namespace) {
			continue
		}
		if item := place(entry, byName, prefix.NewRoot); item != nil && !entry.IsCheckpoint() {
			item.Score = entry.Score
			nodes = append(nodes, item.Node)
		}
	}
	leaves := slices.DeleteFunc(nodes, func(node *prefix.Node) bool { return !node.IsLeaf() })
	slices.SortFunc(leaves, func(a, b *prefix.Node) int { return cmp.Compare(b.Block.Score, a.Block.Score) })
	return leaves
}

// Outdated is a conversation whose state another engine version wrote.
type Outdated struct {
	prefix.Key
	Checkpoints []int
	Score       float64
}

// NextOutdated returns, once each, the conversations that must be recomputed from their tokens.
func (c *Cache) NextOutdated() (Outdated, bool) {
	leaf := c.popOutdated()
	// What has been cleared or evicted since must not come back.
	for leaf != nil && !c.disk.folder.Has(leaf.Block.Name) {
		leaf = c.popOutdated()
	}
	if leaf == nil {
		return Outdated{}, false
	}
	// Slightly above the old copy, which should be evicted first.
	path := Outdated{Key: prefix.Key{Namespace: leaf.Namespace, Tokens: leaf.Path()}, Score: leaf.Block.Score + 0.01}
	for node, end := leaf, leaf.End(); node != nil; node, end = node.Parent, node.Start {
		for _, checkpoint := range node.Checkpoints {
			if checkpoint.Pos <= end {
				path.Checkpoints = append(path.Checkpoints, checkpoint.Pos)
			}
		}
	}
	slices.Sort(path.Checkpoints)
	return path, true
}

// popOutdated takes mu.
func (c *Cache) popOutdated() *prefix.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.disk.outdated) == 0 {
		return nil
	}
	leaf := c.disk.outdated[0]
	c.disk.outdated = c.disk.outdated[1:]
	return leaf
}

// ForgetOutdated keeps a conversation that another engine version stored from being recomputed.
func (c *Cache) ForgetOutdated(conversation Conversation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.disk.outdated = slices.DeleteFunc(c.disk.outdated, func(leaf *prefix.Node) bool {
		return conversation.In(leaf.Namespace) && conversation.Has(leaf.Path())
	})
}
