package native

import (
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/google/renameio/v2"
	"github.com/gorilla/mux"

	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/saved"
	"simmer/server/internal/slotfile"
	"simmer/server/internal/tenant"
	"simmer/server/internal/wire"
)

// SavedSlots is what the actions on a slot take.
type SavedSlots struct {
	*saved.Slots
	// Restore brings tokens into the caller's slot.
	Restore func(ctx context.Context, id int, held saved.Held, salt string) error
}

// SlotAction saves, restores or erases a slot.
func SlotAction(s SavedSlots, reply *wire.Reply, r *http.Request) error {
	if !s.Enabled() {
		return fault.New(fault.NotSupported, "This server does not support slots action. Start it with `--slot-save-path`")
	}
	id, err := strconv.Atoi(mux.Vars(r)["id"])
	if err != nil || id < 0 {
		return fault.Invalid("Invalid slot ID")
	}
	action := r.URL.Query().Get("action")
	if action == "erase" {
		erased, err := s.Erase(r.Context(), id)
		if err != nil {
			return err
		}
		return reply.JSON(wire.Object{"id_slot": id, "n_erased": erased})
	}
	act, known := map[string]func(slotFile) (wire.Object, error){"save": slotFile.save, "restore": slotFile.restore}[action]
	if !known {
		return fault.Invalid("Invalid action: it must be save, restore or erase")
	}
	f := slotFile{slots: s, request: r, slot: id}
	if err := f.locate(); err != nil {
		return err
	}
	start := time.Now()
	result, err := act(f)
	if err != nil {
		return err
	}
	result["id_slot"], result["filename"] = id, f.Name
	result["timings"] = wire.Object{action + "_ms": time.Since(start).Seconds() * 1000}
	return reply.JSON(result)
}

// slotFile is the file that a request names.
type slotFile struct {
	Name      string `json:"filename"`
	CacheSalt string `json:"cache_salt"`

	slots   SavedSlots
	request *http.Request
	slot    int
	path    string
}

func (f *slotFile) locate() error {
	const longestName = 200
	if err := wire.Decode(f.request, f); err != nil {
		return err
	}
	if f.Name == "" || len(f.Name) > longestName || f.Name[0] == '.' || strings.ContainsAny(f.Name, `/\`) || strings.ContainsFunc(f.Name, unicode.IsControl) {
		return fault.Invalid("Invalid filename: it must be a file's name of 1 to %d bytes, without a folder or a leading dot", longestName)
	}
	f.path = filepath.Join(f.slots.Dir, f.Name)
	return nil
}

func (f slotFile) save() (wire.Object, error) {
	if _, _, err := f.read(); errors.Is(err, errNotYours) || errors.Is(err, errNotTheGuests) {
		return nil, err
	}
	if err := f.checkReplaceable(); err != nil {
		return nil, err
	}
	held := f.slots.Held(f.request.Context(), f.slot)
	slot := slotfile.Slot{Model: f.slots.ModelID, Tokens: held.Tokens, Owner: tenant.Owner(f.request.Context())}
	for _, mark := range held.Marks {
		slot.Marks = append(slot.Marks, int32(mark))
	}
	data := slot.Encode()
	return wire.Object{"n_saved": len(held.Tokens), "n_written": len(data)}, renameio.WriteFile(f.path, data, 0o600)
}

// checkReplaceable keeps a save from destroying what else the folder holds. An empty file has nothing to lose.
func (f slotFile) checkReplaceable() error {
	errTaken := fault.Invalid("cannot save as %s: it exists and is not a saved slot, so choose another name", f.Name)
	switch info, err := os.Stat(f.path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errTaken
	case info.Size() == 0:
		return nil
	}
	file, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if isSlot, err := slotfile.Recognizes(file); err != nil || isSlot {
		return err
	}
	return errTaken
}

func (f slotFile) restore() (wire.Object, error) {
	slot, size, err := f.read()
	if err == nil {
		err = f.bringBack(slot)
	}
	if err != nil && wire.AsError(err).Status == http.StatusBadRequest {
		err = fault.Invalid("cannot restore %s: %v", f.Name, err)
	}
	return wire.Object{"n_restored": len(slot.Tokens), "n_read": size}, err
}

// read returns the file and its size.
func (f slotFile) read() (slotfile.Slot, int64, error) {
	info, err := os.Stat(f.path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return slotfile.Slot{}, 0, fault.Invalid("there is no such file")
	}
	file, err := os.Open(f.path)
	if err != nil {
		return slotfile.Slot{}, 0, err
	}
	defer func() { _ = file.Close() }()
	slot, err := slotfile.Read(file)
	if ctx := f.request.Context(); tenant.IsGuest(ctx) && (err != nil || slot.Owner != tenant.Owner(ctx)) {
		return slotfile.Slot{}, 0, errNotTheGuests
	}
	if err != nil {
		return slotfile.Slot{}, 0, fault.Invalid("%v", err)
	}
	var nobody [sha256.Size]byte
	if caller := tenant.Owner(f.request.Context()); caller != nobody && slot.Owner != nobody && slot.Owner != caller {
		return slotfile.Slot{}, 0, errNotYours
	}
	return slot, info.Size(), nil
}

var errNotYours = &wire.Error{Status: http.StatusForbidden, Message: "that file was saved with another API key"}

var errNotTheGuests = &wire.Error{Status: http.StatusForbidden, Message: "that file was not saved from this origin and under this host name: see --allowed-hosts"}

func (f slotFile) bringBack(slot slotfile.Slot) error {
	held := saved.Held{Tokens: slot.Tokens}
	for _, mark := range slot.Marks {
		held.Marks = append(held.Marks, int(mark))
	}
	if slot.Foreign {
		held.Marks = guessMarks(f.slots.Model.Template, slot.Tokens)
	} else if slot.Model != f.slots.ModelID {
		return fault.Invalid("it was saved with another model")
	}
	return f.slots.Restore(f.request.Context(), f.slot, held, f.CacheSalt)
}

// guessMarks adds a ladder to the message boundaries, since the prompt ended at an unknown distance from the end.
func guessMarks(template *chat.Template, tokens []int32) []int {
	marks := template.Marks(tokens)
	for back := 16; back < len(tokens); back *= 2 {
		marks = append(marks, len(tokens)-back)
	}
	slices.Sort(marks)
	return slices.Compact(marks)
}
