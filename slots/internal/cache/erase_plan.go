package cache

import (
	"encoding/hex"
	"slices"

	"simmer/slots/internal/disk"
	"simmer/slots/internal/prefix"
)

// Conversation is what to erase.
type Conversation struct {
	// Namespace is the first line of the namespaces to look in. Further lines name adapters, and the text is the same under any.
	Namespace string
	prefix.Conversation
}

// In reports whether the conversation may have state in a namespace.
func (c Conversation) In(namespace string) bool {
	return prefix.RequestNamespace(namespace) == c.Namespace
}

// Holds reports whether a path is in the conversation.
func (c Conversation) Holds(key prefix.Key) bool { return c.In(key.Namespace) && c.Has(key.Tokens) }

// treeID names a tree among stored items, which may be of any model, layout and engine.
type treeID struct {
	scope     disk.Scope
	namespace string
}

// erasure is what must change among stored items for a conversation to be gone.
type erasure struct {
	trees map[treeID]*prefix.Node
	// gone has the items with the conversation's own tokens, and all after those, since names chain.
	gone map[disk.Name]bool
	// renames has the new headers of those among them that other conversations need, parents first.
	renames []disk.Rename
}

// planErasure takes the first of the entries that have one name.
func planErasure(conversation Conversation, entries []disk.Entry) erasure {
	e := erasure{trees: map[treeID]*prefix.Node{}, gone: map[disk.Name]bool{}}
	entries = slices.DeleteFunc(slices.Clone(entries), func(entry disk.Entry) bool { return !conversation.In(entry.Namespace) })
	slices.SortStableFunc(entries, func(a, b disk.Entry) int { return a.Pos - b.Pos })
	items := map[disk.Name]*prefix.Item{}
	var placed []disk.Entry
	for _, entry := range entries {
		root := func(namespace string) *prefix.Node { return e.tree(treeID{entry.Scope, namespace}) }
		switch {
		case items[entry.Name] != nil:
		case place(entry, items, root) == nil:
			// Without what comes before it, an item may be anyone's, and serves no one.
			e.gone[entry.Name] = true
		default:
			placed = append(placed, entry)
		}
	}
	keeps := map[*prefix.Node]int{}
	for _, root := range e.trees {
		for _, cut := range root.Cuts(conversation.Conversation) {
			keeps[cut.Node] = cut.Keep
		}
	}

	newNames := map[disk.Name]disk.Name{}
	for _, entry := range placed {
		keep, isCut := keeps[items[entry.Name].Node]
		parent, follows := newNames[entry.ParentName()]
		if !isCut && !follows {
			continue
		}
		e.gone[entry.Name] = true
		header, stateBytes := entry.Header, entry.StateBytes
		switch {
		case !isCut:
		case entry.Pos > keep || entry.Pos == keep && !entry.IsCheckpoint():
			continue
		case !entry.IsCheckpoint():
			header.Tokens, stateBytes = header.Tokens[:keep-entry.Pos], 0
		}
		if follows {
			header.Parent = hex.EncodeToString(parent[:])
		}
		renamed := disk.NewEntry(header)
		renamed.Score, renamed.Uses, renamed.StateBytes = entry.Score, entry.Uses, stateBytes
		newNames[entry.Name], e.renames = renamed.Name, append(e.renames, disk.Rename{From: entry.Name, To: renamed})
	}
	return e
}

func (e erasure) tree(id treeID) *prefix.Node {
	if e.trees[id] == nil {
		e.trees[id] = prefix.NewRoot(id.namespace)
	}
	return e.trees[id]
}
