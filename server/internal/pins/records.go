package pins

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"

	"simmer/slots"
)

// FormatVersion is that of a record's JSON.
const FormatVersion = 1

type record struct {
	Version    int `json:"version"`
	Definition `json:",embed"`
}

// The server takes both of these from clients.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// records keeps the definitions of one model's pins in the cache folder, if there is one.
type records struct {
	scheduler *slots.Scheduler
	group     slots.SlotGroup
}

// newRecords goes by the model's name, so that pins outlast a new version of its file.
func newRecords(scheduler *slots.Scheduler, model string) records {
	return records{scheduler, slots.SlotGroup{ID: sha256.Sum256([]byte(model)), IsPins: true}}
}

func (r records) nameOf(pin string) slots.SlotName {
	sum := sha256.Sum256([]byte(pin))
	return slots.SlotName{Group: r.group, Number: int(binary.BigEndian.Uint64(sum[:]) >> 1)}
}

func (r records) write(ctx context.Context, d Definition) error {
	content, err := json.Marshal(record{FormatVersion, d}, lenient)
	if err != nil {
		return err
	}
	return r.scheduler.WriteSlotRecord(ctx, r.nameOf(d.Name), d.Audience, content)
}

func (r records) remove(pin string) error { return r.scheduler.RemoveSlotRecord(r.nameOf(pin)) }

// readAll returns those that it can read, beside an error for the others.
func (r records) readAll() (definitions []Definition, err error) {
	numbers, err := r.scheduler.RecordedSlots(r.group)
	for _, number := range numbers {
		content, found, readErr := r.scheduler.ReadSlotRecord(slots.SlotName{Group: r.group, Number: number})
		var stored record
		switch {
		case !found:
		case json.Unmarshal(content, &stored, lenient) != nil:
			readErr = errors.New("it is damaged")
		case stored.Version != FormatVersion:
			readErr = fmt.Errorf("it has format version %d, from a later Simmer", stored.Version)
		default:
			definitions = append(definitions, stored.Definition)
		}
		if readErr != nil {
			err = errors.Join(err, fmt.Errorf("prompts/pins/%x-%d: %w", r.group.ID, number, readErr))
		}
	}
	return definitions, err
}
