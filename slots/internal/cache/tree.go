package cache

import (
	"encoding/hex"
	"slices"
	"sync"
	"time"

	"simmer/slots/internal/disk"
	"simmer/slots/internal/prefix"
)

// tree is what the tiers share: the prefix trees, the names of their items, and the lock. Its methods need mu.
type tree struct {
	// cutting is held by an export from start to end, and by an erase only for the moment in which it cuts nodes out.
	cutting sync.Mutex
	mu      sync.Mutex
	// changed signals progress of the disk writer, and work for it or for the store.
	changed *sync.Cond
	roots   map[string]*prefix.Node
	byName  map[disk.Name]*prefix.Item
	// scope.Model is empty until the model's hash is known. Nothing is read or written before.
	scope disk.Scope
	// rescored tells the tiers of an item's new score, and pruned that a node has left the tree.
	rescored func(*prefix.Item)
	pruned   func(*prefix.Node)
}

func newTree(scope disk.Scope) *tree {
	t := &tree{roots: map[string]*prefix.Node{}, byName: map[disk.Name]*prefix.Item{}, scope: scope}
	t.changed = sync.NewCond(&t.mu)
	return t
}

func (t *tree) match(key prefix.Key) prefix.Match {
	if root := t.roots[key.Namespace]; root != nil {
		return root.Match(key.Tokens)
	}
	return nil
}

func (t *tree) root(namespace string) *prefix.Node {
	if t.roots[namespace] == nil {
		t.roots[namespace] = prefix.NewRoot(namespace)
	}
	return t.roots[namespace]
}

func (t *tree) prune(node *prefix.Node) {
	node.Prune(func(item *prefix.Item) {
		if t.byName[item.Name] == item {
			delete(t.byName, item.Name)
		}
		if item.Pos == 0 {
			t.pruned(item.Node)
		}
	})
	if root := t.roots[node.Namespace]; root != nil && root.IsLeaf() {
		delete(t.roots, node.Namespace)
	}
}

// retain keeps items in the tree, although no local tier may hold them. It returns their nodes, since an erase may move a checkpoint to another.
func (t *tree) retain(items ...*prefix.Item) (nodes []*prefix.Node) {
	for _, item := range items {
		item.Node.References++
		nodes = append(nodes, item.Node)
	}
	return nodes
}

func (t *tree) release(nodes []*prefix.Node) {
	// Parents go last, so that pruning stops at each of them.
	for _, node := range slices.Backward(nodes) {
		node.References--
		t.prune(node)
	}
}

// describe names an item, and those of its ancestors that have no name yet.
func (t *tree) describe(item *prefix.Item) disk.Entry {
	header := disk.Header{Scope: t.scope, Namespace: item.Node.Namespace, Pos: position(item)}
	if item.Pos == 0 {
		header.Tokens = item.Node.Tokens
	}
	if parent := parentBlock(item); parent != nil {
		if parent.Name == (disk.Name{}) {
			t.describe(parent)
		}
		header.Parent = hex.EncodeToString(parent.Name[:])
	}
	entry := disk.NewEntry(header)
	item.Name, entry.Score, entry.Uses = entry.Name, item.Score, item.Uses
	return entry
}

// unlocked lets go of mu for as long as do takes.
func (t *tree) unlocked(do func() error) error {
	t.mu.Unlock()
	defer t.mu.Lock()
	return do()
}

// waitUntil waits for a change, and reports false if the deadline has passed.
func (t *tree) waitUntil(deadline time.Time) bool {
	left := time.Until(deadline)
	if left <= 0 {
		return false
	}
	defer time.AfterFunc(left, t.wake).Stop()
	t.changed.Wait()
	return true
}

// wake ends all waits for a change. It takes mu.
func (t *tree) wake() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.changed.Broadcast()
}

// place finds or adds an entry's item in a tree. It returns nil if the entry's parent is not there.
func place(entry disk.Entry, byName map[disk.Name]*prefix.Item, root func(namespace string) *prefix.Node) *prefix.Item {
	var item *prefix.Item
	switch parent := byName[entry.ParentName()]; {
	case entry.Parent == "" && entry.Pos == 0 && !entry.IsCheckpoint():
		item = &root(entry.Namespace).Child(0, entry.Tokens).Block
	case parent == nil || entry.Pos <= parent.Node.Start || entry.Pos > parent.Node.End():
		return nil
	case entry.IsCheckpoint():
		item = parent.Node.Checkpoint(entry.Pos)
	default:
		item = &parent.Node.Child(entry.Pos, entry.Tokens).Block
	}
	item.Name, byName[entry.Name] = entry.Name, item
	return item
}

func itemAt(node *prefix.Node, pos int) *prefix.Item {
	if pos == 0 {
		return &node.Block
	}
	return node.Checkpoint(pos)
}

// position is where a block starts, or where a checkpoint was taken.
func position(item *prefix.Item) int { return max(item.Pos, item.Node.Start) }

func byDepth(a, b *prefix.Item) int { return a.Depth() - b.Depth() }

// parentBlock returns the block that an item starts in, or nil at position 0.
func parentBlock(item *prefix.Item) *prefix.Item {
	switch {
	case item.Pos > 0:
		return &item.Node.Block
	case item.Node.Start > 0:
		return &item.Node.Parent.Block
	}
	return nil
}
