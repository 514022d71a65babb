package cache

import (
	"os"
	"time"

	"simmer/slots/internal/prefix"
)

// Run is a node as it was at one moment, to be read without the lock.
type Run struct {
	// Parent is nil at position 0.
	Parent *Run
	Start  int
	Tokens []int32
	// Bytes is the state of its block and its checkpoints.
	Bytes int64
	// NeedsDisk means that some of the state up to its end is not in RAM.
	NeedsDisk bool
}

// Branch is a path that nothing goes on from.
type Branch struct {
	Namespace string
	Last      *Run
	UsedAt    time.Time
	// File is that of its last block, or empty if that is not on disk.
	File string
}

// End is the branch's length.
func (b Branch) End() int { return b.Last.Start + len(b.Last.Tokens) }

// Path returns the branch's tokens, in buffer if they fit.
func (b Branch) Path(buffer []int32) []int32 {
	end := b.End()
	tokens := append(buffer[:0], make([]int32, end)...)
	for run := b.Last; run != nil; run, end = run.Parent, run.Start {
		copy(tokens[run.Start:end], run.Tokens)
	}
	return tokens
}

// Branches returns those of the namespaces that picks takes. It looks at files, so it is not for the scheduler's goroutine.
func (c *Cache) Branches(picks func(namespace string) bool) []Branch {
	branches := c.copyBranches(picks)
	for i, branch := range branches {
		if branch.UsedAt.IsZero() && branch.File != "" {
			if file, err := os.Stat(branch.File); err == nil {
				branches[i].UsedAt = file.ModTime()
			}
		}
	}
	return branches
}

// copyBranches takes mu.
func (c *Cache) copyBranches(picks func(namespace string) bool) (branches []Branch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for namespace, root := range c.roots {
		if !picks(namespace) {
			continue
		}
		runs := map[*prefix.Node]*Run{}
		for _, node := range root.Descendants() {
			run := &Run{Parent: runs[node.Parent], Start: node.Start, Tokens: node.Tokens}
			for _, item := range node.Items() {
				if item.Held() {
					run.Bytes += item.Bytes
				}
			}
			run.NeedsDisk = !node.Block.InRAM && run.Bytes > 0 || run.Parent != nil && run.Parent.NeedsDisk
			if runs[node] = run; !node.EndsPath() || node.IsOverlapped() {
				continue
			}
			branch := Branch{Namespace: namespace, Last: run, UsedAt: node.UsedAt}
			if node.Block.OnDisk {
				branch.File = c.disk.folder.File(node.Block.Name)
			}
			branches = append(branches, branch)
		}
	}
	return branches
}

// markUsed leaves out the nodes that the tokens share only in part, which are another conversation's. It needs mu.
func markUsed(path []*prefix.Node, tokens []int32) {
	now := time.Now()
	for _, node := range path {
		if prefix.Common(node.Tokens, tokens[node.Start:]) == len(node.Tokens) {
			node.UsedAt = now
		}
	}
}
