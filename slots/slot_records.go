package slots

import (
	"context"

	"simmer/slots/internal/cache"
	"simmer/slots/internal/disk"
)

// The cache folder keeps what clients' slot numbers stand for, so that it outlasts a restart. Without a disk tier, nothing is kept.
type (
	// SlotGroup is one set of slot numbers.
	SlotGroup = disk.SlotGroup
	// SlotName names a record.
	SlotName = disk.SlotName
	// SlotRecord is a record that has yet to be written.
	SlotRecord = cache.SlotRecord
)

// RecordSlot has a slot's record replaced in the background. It touches no file.
func (s *Scheduler) RecordSlot(name SlotName, record SlotRecord) { s.cache.Slots.Put(name, record) }

// WriteSlotRecord returns once a record is in the folder.
func (s *Scheduler) WriteSlotRecord(ctx context.Context, name SlotName, namespace string, content []byte) error {
	return s.cache.Slots.Write(ctx, name, namespace, content)
}

// RemoveSlotRecord returns once a record is gone.
func (s *Scheduler) RemoveSlotRecord(name SlotName) error { return s.cache.Slots.Remove(name) }

// ReadSlotRecord returns a slot's latest record. A damaged one is found, and empty.
func (s *Scheduler) ReadSlotRecord(name SlotName) (content []byte, found bool, err error) {
	return s.cache.Slots.Read(name)
}

// RecordedSlots returns the numbers in a group that may have a record.
func (s *Scheduler) RecordedSlots(group SlotGroup) ([]int, error) {
	return s.cache.Slots.Numbers(group)
}
