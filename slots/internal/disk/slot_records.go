package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// These bound the records of all servers that use the folder.
	maxSlotBytes, maxGuestSlotBytes = 256 << 20, 16 << 20
	// minSlotBytes is the least that a record counts for, which bounds their number and so the cost of trimming.
	minSlotBytes = 256 << 10

	slotsName, guestSlotsName = "slots", "guest-slots"
	pinsName                  = "pins"
	unfinishedSuffix          = ".new"
)

// SlotGroup stands for a server and the client whose slot numbers these are.
type SlotGroup struct {
	ID Name
	// IsGuest gives the group a budget apart, since a web site can make up any number of clients.
	IsGuest bool
	// IsPins makes it the pins of a model, in a folder of their own, so that no number of slots pushes them out.
	IsPins bool
}

// SlotName names the record of what a slot last held.
type SlotName struct {
	Group  SlotGroup
	Number int
}

var slotFileName = regexp.MustCompile(`^[0-9a-f]{64}-\d+(\.new)?$`)

func (f *Folder) slotFolder(group SlotGroup) (dir string, budget int64) {
	if group.IsPins {
		return filepath.Join(f.dir, pinsName), maxSlotBytes
	}
	if group.IsGuest {
		return filepath.Join(f.dir, guestSlotsName), maxGuestSlotBytes
	}
	return filepath.Join(f.dir, slotsName), maxSlotBytes
}

func (f *Folder) slotPath(name SlotName) string {
	dir, _ := f.slotFolder(name.Group)
	return filepath.Join(dir, fmt.Sprintf("%x-%d", name.Group.ID, name.Number))
}

// slotFiles leaves out whatever else someone may keep in that folder.
func slotFiles(dir string) ([]fs.DirEntry, error) {
	files, err := readDir(dir)
	return slices.DeleteFunc(files, func(file fs.DirEntry) bool { return !file.Type().IsRegular() || !slotFileName.MatchString(file.Name()) }), err
}

// WriteSlot stores a record as an item is stored, so that its header says whose it is. One name has one writer at a time.
func (f *Folder) WriteSlot(name SlotName, header Header, content []byte) error {
	path, record := f.slotPath(name), Record(NewEntry(header), content)
	dir, budget := f.slotFolder(name.Group)
	old, statErr := os.Stat(path)
	err := os.MkdirAll(dir, 0o700)
	if size := int64(len(record)); size > budget {
		err = fmt.Errorf("its %d bytes are more than all records may take", size)
	} else if err == nil && (statErr != nil || size > max(old.Size(), minSlotBytes)) {
		err = trimSlots(path, budget-max(size, minSlotBytes))
	}
	if err == nil {
		err = os.WriteFile(path+unfinishedSuffix, record, 0o600)
	}
	if err == nil {
		err = os.Rename(path+unfinishedSuffix, path)
	}
	if err != nil {
		// The old record would have an erase take another conversation.
		return errors.Join(err, f.RemoveSlot(name))
	}
	return nil
}

// trimSlots keeps the newest of the records beside the one at path, as far as they fit.
func trimSlots(path string, room int64) error {
	dir, own := filepath.Split(path)
	files, err := slotFiles(dir)
	var others []fs.FileInfo
	for _, file := range files {
		if info, err := file.Info(); err == nil && file.Name() != own {
			others = append(others, info)
		}
	}
	slices.SortFunc(others, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range others {
		if room -= max(info.Size(), minSlotBytes); room < 0 {
			err = errors.Join(err, ignoreMissing(os.Remove(filepath.Join(dir, info.Name()))))
		}
	}
	return err
}

// RemoveSlot removes a record, if it is there.
func (f *Folder) RemoveSlot(name SlotName) error {
	path := f.slotPath(name)
	return errors.Join(ignoreMissing(os.Remove(path+unfinishedSuffix)), ignoreMissing(os.Remove(path)))
}

// SlotNumbers returns the numbers in a group that have a record.
func (f *Folder) SlotNumbers(group SlotGroup) (numbers []int, err error) {
	dir, _ := f.slotFolder(group)
	files, err := slotFiles(dir)
	start := fmt.Sprintf("%x-", group.ID)
	for _, file := range files {
		digits, inGroup := strings.CutPrefix(file.Name(), start)
		if number, err := strconv.Atoi(digits); inGroup && err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}

// ReadSlot returns a record's content. A damaged one is found, and empty.
func (f *Folder) ReadSlot(name SlotName) (content []byte, found bool, err error) {
	data, err := os.ReadFile(f.slotPath(name))
	if err != nil {
		return nil, false, ignoreMissing(err)
	}
	if record, err := openRecord(bytes.NewReader(data), int64(len(data))); err == nil {
		if content = make([]byte, record.entry.StateBytes); record.readState(content) == nil {
			return content, true, nil
		}
	}
	return nil, true, nil
}

// slotPaths returns the records of all groups.
func (f *Folder) slotPaths() (paths []string, err error) {
	for _, name := range []string{slotsName, guestSlotsName, pinsName} {
		files, dirErr := slotFiles(filepath.Join(f.dir, name))
		err = errors.Join(err, dirErr)
		for _, file := range files {
			paths = append(paths, filepath.Join(f.dir, name, file.Name()))
		}
	}
	return paths, err
}
