package cache

import (
	"cmp"
	"context"
	"slices"

	"simmer/slots/internal/disk"
	"simmer/slots/internal/prefix"
	"simmer/slots/internal/remote"
)

// eraseRemote deletes what follows a shared block too, rather than rename it. Whoever has that state uploads it again. It takes mu.
func (e *eraser) eraseRemote(ctx context.Context, conversation Conversation) error {
	store := e.uploader.store
	if store == nil {
		return nil
	}
	if err := e.uploader.awaitUpload(ctx); err != nil {
		return err
	}
	unsettled := store.CheckSettled()
	entries, stored, err := store.Scan(ctx, func(header disk.Header) bool { return conversation.In(header.Namespace) })
	if err != nil {
		return err
	}
	e.mu.Lock()
	entries = append(entries, e.knownBlocks(conversation)...)
	trees := map[treeID]bool{{e.scope, conversation.Namespace}: true}
	e.mu.Unlock()

	// A page spells out blocks whose objects have expired, or were never uploaded.
	for _, entry := range entries {
		trees[treeID{entry.Scope, entry.Namespace}] = true
	}
	pages := remote.Pages{}
	for id := range trees {
		for _, tokens := range slices.Concat(conversation.Paths, conversation.Openings) {
			pages.Add(remote.Prompt{Scope: id.scope, Namespace: id.namespace, Tokens: tokens}, 0)
		}
	}
	listed, err := store.Listed(ctx, pages)
	if err != nil {
		return err
	}
	plan := planErasure(conversation, append(entries, listed...))
	plan.addPages(pages)

	// Pages go first: after a failure, it takes the items to find them again.
	if err := store.Unlist(ctx, pages, plan.gone); err != nil {
		return err
	}
	return cmp.Or(store.Delete(ctx, slices.DeleteFunc(stored, func(name disk.Name) bool { return !plan.gone[name] })), unsettled)
}

// addPages adds those that may list an item that is gone, whichever conversation wrote them.
func (e erasure) addPages(pages remote.Pages) {
	isGone := func(span prefix.Span) bool { return e.gone[span.Node.Block.Name] }
	for id, root := range e.trees {
		for _, node := range root.Descendants() {
			if !node.EndsPath() {
				continue
			}
			tokens := node.Path()
			match := root.Match(tokens)
			if first := slices.IndexFunc(match, isGone); first >= 0 {
				pages.Add(remote.Prompt{Scope: id.scope, Namespace: id.namespace, Tokens: tokens}, match[first].Node.Start)
			}
		}
	}
}
