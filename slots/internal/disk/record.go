// Package disk keeps cache items in a folder that several servers may share:
// one self-describing file per item, and a SQLite index of them.
// docs/formats.md specifies the format.
package disk

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json/v2"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
)

const (
	magic         = "SIMMERKV"
	formatVersion = 1
	preambleBytes = len(magic) + 4 + 4
	checksumBytes = 4
	maxHeader     = 1 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Name is the SHA-256 of an item's header. The header holds the parent's name, so it covers the whole prefix.
type Name = [32]byte

// Scope is all that shapes state, apart from the tokens.
type Scope struct {
	Model  string `json:"model"`
	Layout string `json:"layout"`
	Engine string `json:"engine"`
}

// Header says what an item's state is the state of.
type Header struct {
	Scope     Scope  `json:"scope"`
	Namespace string `json:"namespace"`
	// Parent is the name, in hex, of the block that this item starts in; empty at position 0.
	Parent string `json:"parent"`
	// Pos is where a block starts, or where a checkpoint was taken.
	Pos int `json:"pos"`
	// Tokens is empty for a checkpoint.
	Tokens []int32 `json:"tokens"`
}

// IsCheckpoint tells a checkpoint from a block.
func (h Header) IsCheckpoint() bool { return len(h.Tokens) == 0 }

// ParentName decodes Parent. It is zero at position 0.
func (h Header) ParentName() Name { return ParseName(h.Parent) }

// ParseName decodes as much of a name as a text spells in hex.
func ParseName(text string) (name Name) {
	decoded, _ := hex.DecodeString(text)
	copy(name[:], decoded)
	return name
}

// Entry is an item as the index lists it.
type Entry struct {
	Header
	Name  Name
	Score float64
	Uses  int
	// StateBytes is 0 if only the header is kept.
	StateBytes int64
	encoded    []byte
}

// NewEntry names a header.
func NewEntry(header Header) Entry {
	encoded, err := json.Marshal(header)
	if err != nil {
		panic(err) // numbers and valid strings always encode
	}
	return Entry{Header: header, Name: sha256.Sum256(encoded), encoded: encoded}
}

func decodeEntry(encoded []byte) (Entry, error) {
	entry := Entry{Name: sha256.Sum256(encoded), encoded: encoded}
	return entry, json.Unmarshal(encoded, &entry.Header)
}

func writeRecord(w io.Writer, entry Entry, state []byte) error {
	head := binary.LittleEndian.AppendUint32([]byte(magic), formatVersion)
	head = binary.LittleEndian.AppendUint32(head, uint32(len(entry.encoded)))
	head = append(head, entry.encoded...)
	checksum := crc32.Update(crc32.Checksum(head, castagnoli), castagnoli, state)
	for _, part := range [][]byte{head, state, binary.LittleEndian.AppendUint32(nil, checksum)} {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// Record returns the content of an item's file.
func Record(entry Entry, state []byte) []byte {
	record := bytes.NewBuffer(make([]byte, 0, preambleBytes+len(entry.encoded)+len(state)+checksumBytes))
	_ = writeRecord(record, entry, state) // a buffer takes all
	return record.Bytes()
}

// ReadRecord reads the state of the item called name into a buffer from allocate, and verifies it.
func ReadRecord(source io.Reader, size int64, name Name, allocate func(size int) ([]byte, error)) error {
	return withNamed(source, size, name, func(record *recordReader) error {
		state, err := allocate(int(record.entry.StateBytes))
		if err != nil {
			return err
		}
		return record.readState(state)
	})
}

// recordReader reads a file's header, and then its state if that is wanted.
type recordReader struct {
	entry    Entry
	source   io.Reader
	checksum uint32
}

func openRecord(source io.Reader, size int64) (*recordReader, error) {
	preamble := make([]byte, preambleBytes)
	if _, err := io.ReadFull(source, preamble); err != nil {
		return nil, fmt.Errorf("cut off: %w", err)
	}
	if string(preamble[:len(magic)]) != magic {
		return nil, errors.New("not a cache file")
	}
	if version := binary.LittleEndian.Uint32(preamble[len(magic):]); version != formatVersion {
		return nil, fmt.Errorf("unknown format version %d", version)
	}
	headerBytes := int64(binary.LittleEndian.Uint32(preamble[len(magic)+4:]))
	stateBytes := size - int64(preambleBytes) - headerBytes - checksumBytes
	if headerBytes > maxHeader || stateBytes <= 0 {
		return nil, errors.New("cut off")
	}
	encoded := make([]byte, headerBytes)
	if _, err := io.ReadFull(source, encoded); err != nil {
		return nil, fmt.Errorf("cut off: %w", err)
	}
	entry, err := decodeEntry(encoded)
	if err != nil {
		return nil, errors.New("damaged header")
	}
	entry.StateBytes = stateBytes
	return &recordReader{entry, source, crc32.Update(crc32.Checksum(preamble, castagnoli), castagnoli, encoded)}, nil
}

// readState fills state, which must be as long as the file's, and verifies the file.
func (r *recordReader) readState(state []byte) error {
	if int64(len(state)) != r.entry.StateBytes {
		return fmt.Errorf("cut off or padded: %d bytes of state, not %d", r.entry.StateBytes, len(state))
	}
	var stored uint32
	_, err := io.ReadFull(r.source, state)
	if err := errors.Join(err, binary.Read(r.source, binary.LittleEndian, &stored)); err != nil {
		return err
	}
	if crc32.Update(r.checksum, castagnoli, state) != stored {
		return errors.New("wrong checksum")
	}
	return nil
}

// withRecord opens the file of the item called name, and checks that it is that item's.
func withRecord(path string, name Name, use func(*recordReader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := withNamed(bufio.NewReader(file), info.Size(), name, use); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func withNamed(source io.Reader, size int64, name Name, use func(*recordReader) error) error {
	record, err := openRecord(source, size)
	switch {
	case err != nil:
		return err
	case record.entry.Name != name:
		return errors.New("its header is damaged, or is another item's")
	}
	return use(record)
}
