package saved

import (
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"path/filepath"

	"simmer/slots"
)

// recordName tells this server's slot numbers from those of others that share the cache folder.
func (s *Slots) recordName(key slotKey) slots.SlotName {
	dir, _ := filepath.Abs(s.Dir) // without a working directory, the model and the key must do
	id := sha256.Sum256(fmt.Appendf(nil, "%x\n%s\n%s", s.ModelID, key.tenant, dir))
	return slots.SlotName{Group: slots.SlotGroup{ID: id, IsGuest: key.isGuest}, Number: key.id}
}

// record queues a slot's lineage for the cache folder, where it outlasts a restart and the bound on memory.
func (s *Slots) record(key slotKey, l *lineage) {
	var record slots.SlotRecord
	if !l.uncached {
		record = slots.SlotRecord{Namespace: l.Namespace, Bytes: l.bytes(), Encode: func() []byte {
			content, _ := json.Marshal(l) // it has only numbers and hashes
			return content
		}}
	}
	s.Scheduler.RecordSlot(s.recordName(key), record)
}

// cachedLineage returns that of a slot's last cached request, or nil. A damaged record gives one without a prompt.
func (s *Slots) cachedLineage(key slotKey) (*lineage, error) {
	if held, found := s.Store.of(key).Peek(key); found && !held.lineage.uncached {
		return held.lineage, nil
	}
	content, found, err := s.Scheduler.ReadSlotRecord(s.recordName(key))
	if !found {
		return nil, err
	}
	if l := new(lineage); json.Unmarshal(content, l) == nil {
		return l, nil
	}
	return &lineage{}, nil
}

// lineages returns those of all slots of the key's tenant, by number.
func (s *Slots) lineages(key slotKey) (map[int]*lineage, error) {
	found := map[int]*lineage{}
	for other, held := range s.Store.of(key).Snapshot() {
		if other.tenant == key.tenant {
			found[other.id] = held.lineage
		}
	}
	numbers, err := s.Scheduler.RecordedSlots(s.recordName(key).Group)
	for _, key.id = range numbers {
		if found[key.id] != nil {
			continue
		}
		l, readErr := s.cachedLineage(key)
		if err = errors.Join(err, readErr); l != nil {
			found[key.id] = l
		}
	}
	return found, err
}
