package hub

import (
	"errors"
	"io"
	"os"
)

var errNotGGUF = errors.New("the server sent something other than a GGUF file, such as a login page")

func checkMagic(r io.Reader) error {
	const magic = "GGUF"
	head, err := io.ReadAll(io.LimitReader(r, int64(len(magic))))
	if err == nil && string(head) != magic {
		return errNotGGUF
	}
	return err
}

func isGGUF(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }() // Only read from, so nothing can be lost.
	return checkMagic(file) == nil
}
