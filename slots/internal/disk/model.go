package disk

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Model is a model's files as they were at one moment.
type Model struct {
	files []string
	// identity changes whenever a file is written or replaced, even with its time stamp kept.
	identity string
}

// StatModel notes the files of a model. Call it before they are loaded.
func StatModel(files []string) (Model, error) {
	var identity strings.Builder
	for _, file := range files {
		var s unix.Stat_t
		if err := unix.Stat(file, &s); err != nil {
			return Model{}, fmt.Errorf("%s: %w", file, err)
		}
		fmt.Fprintf(&identity, "%d:%d:%d:%d:%d;", s.Dev, s.Ino, s.Size, s.Mtim.Nano(), s.Ctim.Nano())
	}
	return Model{files, identity.String()}, nil
}

func (m Model) unchanged() bool {
	now, err := StatModel(m.files)
	return err == nil && now.identity == m.identity
}

// KnownHash returns the hash that Hash remembered for these very files.
func (f *Folder) KnownHash(m Model) (hash string, ok bool) {
	// The key repeats the hash: a damaged one would hide all that the model has stored.
	err := f.db.QueryRow("SELECT hash FROM models WHERE identity = ? || hash", m.identity).Scan(&hash)
	return hash, err == nil && m.unchanged()
}

// Hash reads the whole model, since fine-tunes share their headers.
func (m Model) Hash(ctx context.Context) (string, error) {
	digest := sha256.New()
	for _, file := range m.files {
		if err := copyFile(ctx, digest, file); err != nil {
			return "", err
		}
	}
	if !m.unchanged() {
		return "", errors.New("the model file changed after it was loaded")
	}
	return hex.EncodeToString(digest.Sum(nil)), nil
}

// Hash hashes a model, and remembers the result.
func (f *Folder) Hash(ctx context.Context, m Model) (string, error) {
	hash, err := m.Hash(ctx)
	if err == nil {
		// Failing to remember costs only another read.
		_, _ = f.db.Exec("REPLACE INTO models VALUES (?, ?)", m.identity+hash, hash)
	}
	return hash, err
}

func copyFile(ctx context.Context, to io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	_, err = io.Copy(to, file)
	return err
}
