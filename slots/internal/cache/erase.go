package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"simmer/slots/internal/disk"
	"simmer/slots/internal/prefix"
)

// Shortener returns the state of a block without its positions from end on.
type Shortener = func(state []byte, end int) ([]byte, error)

// Erase takes a conversation's tokens and state out of every tier. A block that others share in part is replaced
// by that part. After an error, the tiers that work have still been erased, and another call does the rest.
// It waits for the disk and the store, so it is not for the scheduler's goroutine. Only the store heeds ctx.
func (c *Cache) Erase(ctx context.Context, conversation Conversation, shorten Shortener) error {
	return c.eraser.erase(ctx, conversation, shorten)
}

// eraser takes conversations out of the tree and all tiers.
type eraser struct {
	*tree
	local    tiers
	writer   *writer
	uploader *uploader
	// erasing lets one erase run at a time. All methods but erase need it.
	erasing sync.Mutex
}

// erase takes all the locks.
func (e *eraser) erase(ctx context.Context, conversation Conversation, shorten Shortener) error {
	e.erasing.Lock()
	defer e.erasing.Unlock()
	e.writer.refresh()
	// The store goes first, or a request could fetch a shared block back from it.
	defer e.uploader.pause()()
	remoteErr := e.eraseRemote(ctx, conversation)
	if remoteErr != nil {
		remoteErr = fmt.Errorf("the remote cache %s: %w", e.uploader.store, remoteErr)
	}

	shared := e.readShared(ctx, conversation)
	e.writer.indexMu.Lock()
	e.cutting.Lock()
	e.mu.Lock()
	known := e.knownBlocks(conversation)
	shortened := e.cutTrees(conversation, remoteErr == nil)
	e.mu.Unlock()
	e.cutting.Unlock()
	diskErr := e.eraseFolder(conversation, known)
	e.writer.indexMu.Unlock()
	if diskErr != nil {
		diskErr = fmt.Errorf("the disk cache: %w", diskErr)
	}

	for old, shorter := range shortened {
		var state []byte
		if reference, held := shared[old]; held {
			state, _ = shorten(reference.State, shorter.End()) // without it, the next request computes the block
		}
		e.replaceBlock(shorter, state)
	}
	for _, reference := range shared {
		reference.Release()
	}
	// Idle buffers still hold the erased state.
	e.writer.ram.buffers.trim(0)
	return errors.Join(remoteErr, diskErr)
}

// cuts needs mu.
func (e *eraser) cuts(conversation Conversation) (cuts []prefix.Cut) {
	for namespace, root := range e.roots {
		if conversation.In(namespace) {
			cuts = append(cuts, root.Cuts(conversation.Conversation)...)
		}
	}
	return cuts
}

// readShared returns the state of the blocks that hold both a conversation's own tokens and shared ones. It takes mu.
func (e *eraser) readShared(ctx context.Context, conversation Conversation) map[*prefix.Node]Reference {
	e.mu.Lock()
	defer e.mu.Unlock()
	shared := map[*prefix.Node]Reference{}
	for _, cut := range e.cuts(conversation) {
		if cut.Keep > cut.Node.Start {
			if reference, _, err := e.local.read(ctx, &cut.Node.Block); err == nil {
				shared[cut.Node] = reference
			}
		}
	}
	return shared
}

// knownBlocks describes the blocks of the trees that a conversation may be in. A
// tier that has yet to get some of them must keep what they need. It needs mu.
func (e *eraser) knownBlocks(conversation Conversation) (entries []disk.Entry) {
	for namespace, root := range e.roots {
		if conversation.In(namespace) && e.scope.Model != "" {
			for _, node := range root.Descendants() {
				entries = append(entries, e.describe(&node.Block))
			}
		}
	}
	return entries
}

// cutTrees takes a conversation out of the trees and RAM. It returns the shorter nodes, retained, by
// the nodes that they replace. It needs indexMu, cutting and mu, and the caller brings the folder in line next.
func (e *eraser) cutTrees(conversation Conversation, leftStore bool) map[*prefix.Node]*prefix.Node {
	cuts := e.cuts(conversation)
	if !leftStore {
		var items []*prefix.Item
		for _, cut := range cuts {
			items = append(items, cut.Node.Items()...)
		}
		e.uploader.discard(items...)
	}
	e.uploader.erasures++
	// An upload that the erase did not wait for is the first, and is left to the uploader.
	for i, tip := range slices.Backward(e.uploader.tips) {
		if (i > 0 || !e.uploader.uploading) && conversation.Holds(prefix.Key{Namespace: tip.Namespace, Tokens: tip.Path()}) {
			e.uploader.tips = slices.Delete(e.uploader.tips, i, i+1)
		}
	}

	shortened := map[*prefix.Node]*prefix.Node{}
	for _, cut := range cuts {
		for _, node := range append(cut.Node.Descendants(), cut.Node) {
			e.unname(node)
		}
		if shorter := cut.Apply(); shorter != nil {
			shorter.References++
			shorter.Block.Uses = max(shorter.Block.Uses, cut.Node.Block.Uses)
			shorter.Raise(cut.Node.Block.Score, e.rescored)
			shortened[cut.Node] = shorter
		}
	}
	for _, cut := range cuts {
		e.writer.ram.discard(cut.Node.Items()...)
		e.prune(cut.Node.Parent)
	}
	return shortened
}

// unname forgets that a node's items are on disk or in the store, where their names are about to end. It needs mu.
func (e *eraser) unname(node *prefix.Node) {
	delete(e.uploader.copies, node)
	for _, item := range node.Items() {
		delete(e.byName, item.Name)
		delete(e.writer.newScores, item)
		delete(e.uploader.sending, item)
		item.Name, item.OnDisk, item.Listed = disk.Name{}, false, false
	}
}

// eraseFolder erases under every model, layout and engine, so it need not wait for the model's hash. It needs indexMu, and takes mu.
func (e *eraser) eraseFolder(conversation Conversation, known []disk.Entry) error {
	d := e.writer
	if d.folder == nil {
		if d.options.DiskBytes == 0 {
			return nil
		}
		used, err := disk.IsUsed(d.options.Dir)
		if used {
			return errors.New("it could not be opened")
		}
		return err
	}
	if err := d.followFolder(); err != nil {
		return err
	}
	// State that was found damaged must not return under a new name.
	if err := d.writeScores(); err != nil {
		return err
	}
	entries, _, err := d.folder.Since(0)
	if err != nil {
		return err
	}
	plan := planErasure(conversation, slices.Concat(entries, known))
	err = d.folder.Erase(plan.gone, plan.renames)
	entries, serial, listErr := d.folder.Since(0)
	bytes, _ := d.folder.Bytes()

	e.mu.Lock()
	defer e.mu.Unlock()
	for name := range plan.gone {
		d.forget(name)
	}
	if d.scope.Model != "" && listErr == nil {
		d.serial, d.bytes = serial, bytes
		d.adopt(entries)
		if len(d.outdated) > 0 {
			d.outdated = outdatedPaths(entries, d.scope)
		}
	}
	return errors.Join(err, listErr)
}

// replaceBlock stores the state, if any, of a node that cutTrees made, and offers the store what follows it. It takes mu.
func (e *eraser) replaceBlock(shorter *prefix.Node, state []byte) {
	const timeout = time.Second
	e.mu.Lock()
	defer e.mu.Unlock()
	for deadline := time.Now().Add(timeout); len(state) > 0; {
		err := e.writer.store(&shorter.Block, func(allocate Allocator) error {
			buffer, err := allocate(len(state))
			copy(buffer, state)
			return err
		})
		if !errors.Is(err, ErrBusy) || !e.waitUntil(deadline) {
			break
		}
	}
	for _, node := range shorter.Descendants() {
		if node.EndsPath() {
			e.uploader.enqueue(node)
		}
	}
	e.release([]*prefix.Node{shorter})
}
