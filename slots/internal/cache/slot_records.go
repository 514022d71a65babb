package cache

import (
	"context"

	"simmer/internal/bounded"
	"simmer/slots/internal/disk"
)

// SlotRecord is what a slot holds, on its way to the folder. The zero value removes the slot's record.
type SlotRecord struct {
	Namespace string
	// Encode is called by the writer, and not at all if a later record comes first. Bytes is the memory that it keeps alive.
	Encode func() []byte
	Bytes  int
}

// These bound the records that wait for a slow disk, or for the model's hash. Past them, the oldest are not written.
const maxQueuedSlotBytes, maxQueuedGuestSlotBytes = 120 << 20, 8 << 20

type slotQueue = bounded.LRU[disk.SlotName, *SlotRecord]

// SlotRecords has the latest record of each slot until the writer has put it in the folder. Its queues have locks of their own.
type SlotRecords struct {
	disk *diskTier
	// Guests cannot push the others' records out.
	own, guests *slotQueue
}

func newSlotRecords(d *diskTier) *SlotRecords {
	size := func(_ disk.SlotName, record *SlotRecord) int { return record.Bytes }
	return &SlotRecords{d, bounded.NewLRU(maxQueuedSlotBytes, size), bounded.NewLRU(maxQueuedGuestSlotBytes, size)}
}

func (s *SlotRecords) of(group disk.SlotGroup) *slotQueue {
	if group.IsGuest {
		return s.guests
	}
	return s.own
}

func (s *SlotRecords) queued() int { return s.own.Len() + s.guests.Len() }

func (s *SlotRecords) clear() {
	s.own.Clear()
	s.guests.Clear()
}

// Put queues a slot's record for the writer, if there is one.
func (s *SlotRecords) Put(name disk.SlotName, record SlotRecord) {
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	if s.disk.folder != nil && !s.disk.closing {
		s.of(name.Group).Put(name, &record)
		s.disk.changed.Broadcast()
	}
}

// writeNext writes one record at most, so that a flood of them cannot starve the items. It needs indexMu.
func (s *SlotRecords) writeNext() error {
	name, record, found := s.own.Oldest()
	if !found {
		if name, record, found = s.guests.Oldest(); !found {
			return nil
		}
	}
	var err error
	if record.Encode == nil {
		err = s.disk.folder.RemoveSlot(name)
	} else {
		err = s.disk.folder.WriteSlot(name, disk.Header{Scope: s.disk.scope, Namespace: record.Namespace}, record.Encode())
	}
	queue := s.of(name.Group)
	if latest, _ := queue.Peek(name); latest == record {
		queue.Remove(name)
	}
	return err
}

// Write returns once a record is in the folder, if there is one. It waits for the model's hash, by which records are cleared.
func (s *SlotRecords) Write(ctx context.Context, name disk.SlotName, namespace string, content []byte) error {
	if s.disk.folder == nil {
		return nil
	}
	select {
	case <-s.disk.hashing.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	s.disk.indexMu.Lock()
	defer s.disk.indexMu.Unlock()
	return s.disk.folder.WriteSlot(name, disk.Header{Scope: s.disk.scope, Namespace: namespace}, content)
}

// Remove waits for the writer, and removes a record from its queue and the folder.
func (s *SlotRecords) Remove(name disk.SlotName) error {
	if s.disk.folder == nil {
		return nil
	}
	s.disk.indexMu.Lock()
	defer s.disk.indexMu.Unlock()
	s.of(name.Group).Remove(name)
	return s.disk.folder.RemoveSlot(name)
}

// Read returns a slot's latest record, without waiting for the writer. A damaged one is found, and empty.
func (s *SlotRecords) Read(name disk.SlotName) (content []byte, found bool, err error) {
	record, isQueued := s.of(name.Group).Peek(name)
	switch {
	case s.disk.folder == nil || isQueued && record.Encode == nil:
		return nil, false, nil
	case isQueued:
		return record.Encode(), true, nil
	}
	return s.disk.folder.ReadSlot(name)
}

// Numbers returns the numbers in a group that have a record in the queue or the folder. Some may come twice.
func (s *SlotRecords) Numbers(group disk.SlotGroup) (numbers []int, err error) {
	if s.disk.folder == nil {
		return nil, nil
	}
	// The queue goes first, since a record leaves it only once it is in the folder.
	for name := range s.of(group).Snapshot() {
		if name.Group == group {
			numbers = append(numbers, name.Number)
		}
	}
	written, err := s.disk.folder.SlotNumbers(group)
	return append(numbers, written...), err
}
