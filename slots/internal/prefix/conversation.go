package prefix

import "slices"

// Conversation picks paths out of a tree by their tokens.
type Conversation struct {
	// Paths are in it, and so are their prefixes.
	Paths [][]int32
	// Openings are too, with all that begins with one of them, unless it begins with one of Others.
	Openings, Others [][]int32
}

// Has reports whether a path that ends with the last of these tokens is in the conversation.
func (c Conversation) Has(tokens []int32) bool {
	beginsWith := func(start []int32) bool { return Common(tokens, start) == len(start) }
	leadsTo := func(path []int32) bool { return Common(tokens, path) == len(tokens) }
	return slices.ContainsFunc(c.Paths, leadsTo) || slices.ContainsFunc(c.Openings, leadsTo) ||
		slices.ContainsFunc(c.Openings, beginsWith) && !slices.ContainsFunc(c.Others, beginsWith)
}

// Cut is a node with tokens that only one conversation has.
type Cut struct {
	Node *Node
	// Keep is the position up to which other paths need the node. It is the node's start if none does.
	Keep int
}

// Cuts returns what must leave the tree of the root n for a conversation to be gone, children first. It changes nothing.
func (n *Node) Cuts(c Conversation) []Cut {
	var cuts []Cut
	var path []int32
	var visit func(*Node) (needed bool)
	visit = func(node *Node) bool {
		keep := node.Start
		if path = append(path[:node.Start], node.Tokens...); node == n || !c.Has(path) {
			keep = node.End()
		}
		for _, child := range node.children {
			if visit(child) {
				keep = max(keep, child.Start)
			}
			path = append(path[:node.Start], node.Tokens...)
		}
		if keep < node.End() {
			cuts = append(cuts, Cut{node, keep})
		}
		return keep > node.Start
	}
	visit(n)
	return withoutOverlapped(cuts)
}

// withoutOverlapped spares the nodes whose tokens all stay in a sibling. Such a node may have the checkpoint at the end of a shared prefix.
func withoutOverlapped(cuts []Cut) []Cut {
	keeps := map[*Node]int{}
	for _, cut := range cuts {
		keeps[cut.Node] = cut.Keep
	}
	return slices.DeleteFunc(cuts, func(cut Cut) bool {
		return slices.ContainsFunc(cut.Node.Parent.children, func(sibling *Node) bool {
			keep, isCut := keeps[sibling]
			return (!isCut || keep >= cut.Node.End()) && sibling.overlaps(cut.Node)
		})
	})
}

// overlaps reports whether n begins with all of a sibling's tokens, and has more.
func (n *Node) overlaps(sibling *Node) bool {
	return n.Start == sibling.Start && n.End() > sibling.End() && Common(n.Tokens, sibling.Tokens) == len(sibling.Tokens)
}

// IsOverlapped reports whether a sibling has all of the node's tokens, and more.
func (n *Node) IsOverlapped() bool {
	return slices.ContainsFunc(n.Parent.children, func(sibling *Node) bool { return sibling.overlaps(n) })
}

// Apply takes the node out of its tree, after the cuts of its children. If some of it is needed, it returns the
// shorter node that takes its place, which has the children and the checkpoints up to Keep, and no block yet.
func (c Cut) Apply() (shorter *Node) {
	old := c.Node
	old.Parent.children = slices.DeleteFunc(old.Parent.children, func(child *Node) bool { return child == old })
	if c.Keep == old.Start {
		return nil
	}
	shorter = old.Parent.Child(old.Start, old.Tokens[:c.Keep-old.Start])
	for _, child := range old.children {
		child.Parent = shorter
	}
	shorter.children, old.children = append(shorter.children, old.children...), nil
	old.Checkpoints = slices.DeleteFunc(old.Checkpoints, func(checkpoint *Item) bool {
		taken := slices.ContainsFunc(shorter.Checkpoints, func(other *Item) bool { return other.Pos == checkpoint.Pos })
		if checkpoint.Pos > c.Keep || taken {
			return false
		}
		checkpoint.Node, shorter.Checkpoints = shorter, append(shorter.Checkpoints, checkpoint)
		return true
	})
	return shorter
}

// Items returns the node's block and its checkpoints.
func (n *Node) Items() []*Item { return append([]*Item{&n.Block}, n.Checkpoints...) }

// Descendants returns all nodes below n, parents first.
func (n *Node) Descendants() []*Node {
	nodes := slices.Clone(n.children)
	for i := 0; i < len(nodes); i++ {
		nodes = append(nodes, nodes[i].children...)
	}
	return nodes
}

// EndsPath reports whether no node goes on from the node's last token.
func (n *Node) EndsPath() bool {
	return !slices.ContainsFunc(n.children, func(child *Node) bool { return child.Start == n.End() })
}
