package archive

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"time"
)

// A record's file has four lines: magic with the version, the header, the body, and the CRC-32C of those three.
const (
	magic = "simmer-history "
	// Version is that of the format.
	Version = "1"

	maxHeaderBytes = 4096
	checksumBytes  = len("01234567\n")
)

// header says whose a record is. It has none of a client's text.
type header struct {
	Namespace string `json:"namespace"`
	// Model is the hash of the model's files, or empty if that was not known yet.
	Model   string `json:"model"`
	IsGuest bool   `json:"guest,omitzero"`
	Follows string `json:"follows,omitzero"`
}

type body[Content any] struct {
	Tokens  []int32 `json:"tokens,omitempty"`
	Content Content `json:"content"`
}

func checksum(data []byte) []byte {
	return fmt.Appendf(nil, "%08x\n", crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
}

func encode[Content any](h header, b body[Content]) ([]byte, error) {
	data := bytes.NewBufferString(magic + Version + "\n")
	for _, line := range []any{h, b} {
		// Text that was made from tokens may end inside a character.
		if err := json.MarshalWrite(data, line, jsontext.AllowInvalidUTF8(true)); err != nil {
			return nil, err
		}
		data.WriteByte('\n')
	}
	return append(data.Bytes(), checksum(data.Bytes())...), nil
}

// decode reports false for a file that is missing, damaged, of another version or not Simmer's.
func decode[Content any](path string) (h header, b body[Content], ok bool) {
	data, err := os.ReadFile(path)
	end := len(data) - checksumBytes
	if err != nil || end < 0 || !bytes.Equal(data[end:], checksum(data[:end])) {
		return h, b, false
	}
	lines := bytes.SplitN(data[:end], []byte("\n"), 3)
	ok = len(lines) == 3 && string(lines[0]) == magic+Version && json.Unmarshal(lines[1], &h) == nil && json.Unmarshal(lines[2], &b) == nil
	return h, b, ok
}

// file is one that has the name of a record, or of one that is being written.
type file struct {
	path         string
	bytes        int64
	written      time.Time
	isUnfinished bool
}

var errForeign = errors.New("it is not Simmer's, and is left alone")

// header returns an empty one for a file that is Simmer's and damaged.
func (f file) header() (h header, err error) {
	source, err := os.Open(f.path)
	if err != nil {
		return h, err
	}
	defer func() { _ = source.Close() }()
	lines := bufio.NewReader(io.LimitReader(source, maxHeaderBytes))
	// A kill or a power cut can leave a file empty.
	if first, _ := lines.ReadBytes('\n'); len(first) > 0 && !bytes.HasPrefix(first, []byte(magic)) {
		return h, fmt.Errorf("%s: %w", f.path, errForeign)
	}
	second, _ := lines.ReadBytes('\n')
	if json.Unmarshal(second, &h) != nil {
		h = header{}
	}
	return h, nil
}
