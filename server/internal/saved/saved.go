// Package saved remembers which conversation each slot number stands for, so that a client can save it or erase it.
package saved

import (
	"context"

	"simmer/server/internal/explain"
	"simmer/server/internal/loaded"
	"simmer/server/internal/slotfile"
	"simmer/slots"
)

// Scheduler is the part of slots.Scheduler that erases, and keeps the slots' records in the cache folder.
type Scheduler interface {
	Erase(ctx context.Context, namespace string, conversation slots.Conversation) error
	RecordSlot(slots.SlotName, slots.SlotRecord)
	RemoveSlotRecord(slots.SlotName) error
	ReadSlotRecord(slots.SlotName) (content []byte, found bool, err error)
	RecordedSlots(slots.SlotGroup) ([]int, error)
}

// Slots are those of one model, as its clients see them.
type Slots struct {
	Model        *loaded.Model
	Scheduler    Scheduler
	Store        *Store
	Explanations *explain.Log
	// Dir is empty if slots cannot be saved, and ModelID is then unset.
	Dir     string
	ModelID slotfile.ModelID
}

// Enabled is false if no client can save or erase a slot, so that nothing need be remembered.
func (s *Slots) Enabled() bool { return s.Dir != "" }
