package disk

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Model is a model's files, held open so that they are the ones that were loaded whatever becomes of their names.
// It is safe for concurrent use.
type Model struct {
	files []*os.File
	// loaded has the files' stamps from before they were loaded. Only files that still have these are given a hash.
	loaded []stamp

	mu sync.Mutex
	// checked has their stamps at the latest Recheck.
	checked []stamp
	hash    string
}

// stamp differs after any write to a file, even one that keeps its size and modification time: no program
// can set changed. A new name, link or mode moves that too, and so does a rename over the file.
type stamp struct {
	device, inode           uint64
	size, modified, changed int64
}

func stampOf(s *unix.Stat_t) stamp {
	return stamp{uint64(s.Dev), s.Ino, s.Size, s.Mtim.Nano(), s.Ctim.Nano()} //nolint:unconvert // Dev is an int32 on macOS.
}

// mayHoldSame is false if the stamps alone show another file, or a write.
func (s stamp) mayHoldSame(other stamp) bool {
	s.changed = other.changed
	return s == other
}

// OpenModel opens the files of a model. Call it before they are loaded, and CheckNames after.
func OpenModel(paths []string) (*Model, error) {
	m := &Model{}
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			m.Close()
			return nil, err
		}
		m.files = append(m.files, file)
	}
	m.loaded = m.settledStamps()
	m.checked = m.loaded
	return m, nil
}

// Close closes the files.
func (m *Model) Close() {
	for _, file := range m.files {
		_ = file.Close()
	}
}

// stamp is zero for a file that cannot be examined, as when another machine has removed it from a network share.
func (m *Model) stamp(part int) stamp {
	var s unix.Stat_t
	if unix.Fstat(int(m.files[part].Fd()), &s) != nil {
		return stamp{}
	}
	return stampOf(&s)
}

// settledStamps waits for the file system's clock to pass the stamps, since a write within the same tick would not change them.
func (m *Model) settledStamps() []stamp {
	stamps := make([]stamp, len(m.files))
	for part := range stamps {
		stamps[part] = m.stamp(part)
		tick := 10 * time.Millisecond
		if stamps[part].changed%int64(time.Second) == 0 {
			tick = 2 * time.Second
		}
		time.Sleep(min(tick, tick-time.Since(time.Unix(0, stamps[part].changed))))
	}
	return stamps
}

func (m *Model) has(stamps []stamp) bool {
	for part := range m.files {
		if m.stamp(part) != stamps[part] {
			return false
		}
	}
	return true
}

// CheckNames returns an error if the engine, which opens files by name, may have loaded other content than that of these.
func (m *Model) CheckNames() error {
	for part, file := range m.files {
		var s unix.Stat_t
		if unix.Stat(file.Name(), &s) != nil || !m.loaded[part].mayHoldSame(stampOf(&s)) {
			return fmt.Errorf("%s changed while it was being loaded: try again once it is complete", file.Name())
		}
	}
	return nil
}

// Touched reports whether a file may have been written since the latest Recheck. It is cheap.
func (m *Model) Touched() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.has(m.checked)
}

// Recheck finds out whether touched files hold what they did, which takes reading them. If they had no hash, it
// may return neither same nor an error. They then never get one, so nothing is stored under it.
func (m *Model) Recheck(ctx context.Context) (same bool, err error) {
	stamps := m.settledStamps()
	m.mu.Lock()
	known, before := m.hash, m.checked
	m.checked = stamps
	m.mu.Unlock()

	var touched []string
	for part, file := range m.files {
		if stamps[part] != before[part] {
			touched = append(touched, file.Name())
		}
	}
	overwritten := fmt.Errorf("%s was overwritten while it was served", strings.Join(touched, ", "))
	if known == "" {
		if !slices.EqualFunc(m.loaded, stamps, stamp.mayHoldSame) {
			return false, overwritten
		}
		return false, nil
	}
	hash, err := m.readHash(ctx)
	if err == nil && hash != known {
		err = overwritten
	}
	return err == nil, err
}

// readHash reads the whole model, since fine-tunes share their headers.
func (m *Model) readHash(ctx context.Context) (string, error) {
	const step = 16 << 20
	digest := sha256.New()
	for _, file := range m.files {
		for at, n := int64(0), int64(step); n == step; at += step {
			var err error
			if n, err = io.Copy(digest, io.NewSectionReader(file, at, step)); err != nil || ctx.Err() != nil {
				return "", errors.Join(err, ctx.Err())
			}
		}
	}
	return hex.EncodeToString(digest.Sum(nil)), nil
}

// accept makes hash the model's, unless a file has been touched since before it was loaded.
func (m *Model) accept(hash string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.has(m.loaded) {
		return false
	}
	m.hash = hash
	return true
}

// Hash returns the SHA-256 of the files as they were loaded.
func (m *Model) Hash(ctx context.Context) (string, error) {
	hash, err := m.readHash(ctx)
	if err == nil && !m.accept(hash) {
		return "", errors.New("the model file changed after it was loaded")
	}
	return hash, err
}

// identity is what the index remembers a hash by.
func (m *Model) identity() string {
	var text strings.Builder
	for _, s := range m.loaded {
		fmt.Fprintf(&text, "%d:%d:%d:%d:%d;", s.device, s.inode, s.size, s.modified, s.changed)
	}
	return text.String()
}

// KnownHash returns the hash that Hash remembered for these very files.
func (f *Folder) KnownHash(m *Model) (hash string, ok bool) {
	// The key repeats the hash: a damaged one would hide all that the model has stored.
	err := f.db.QueryRow("SELECT hash FROM models WHERE identity = ? || hash", m.identity()).Scan(&hash)
	return hash, err == nil && m.accept(hash)
}

// Hash hashes a model, and remembers the result.
func (f *Folder) Hash(ctx context.Context, m *Model) (string, error) {
	hash, err := m.Hash(ctx)
	if err == nil {
		// Failing to remember costs only another read.
		_, _ = f.db.Exec("REPLACE INTO models VALUES (?, ?)", m.identity()+hash, hash)
	}
	return hash, err
}
