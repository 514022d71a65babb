// Package settings merges settings into another program's configuration file, and keeps the rest of that file as it is.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/google/renameio/v2"
)

// A Format returns the text of a file with settings, which are in the same format, merged in.
type Format func(text, settings string) (string, error)

// private is the mode of new files and backups, which may hold keys.
const private = 0o600

// A Change is a merge that has been worked out, but not written.
type Change struct {
	// path is the name that the program reads, and target the file at the end of its links.
	path, target  string
	before, after string
	// existing is nil for a new file.
	existing fs.FileInfo
	// mode is what the file will have.
	mode fs.FileMode
}

// Plan reads the file, which need not exist, and writes nothing.
func Plan(path string, merge Format, settings string) (*Change, error) {
	c := &Change{path: path, target: path, after: settings, mode: private}
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	err := c.read()
	if err == nil {
		c.after, err = mergeText(c.before, merge, settings)
	}
	if err == nil && c.IsNeeded() && c.existing.Mode()&0o200 == 0 {
		err = errors.New("it is read-only")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is left as it is: %w", path, err)
	}
	return c, nil
}

func (c *Change) read() (err error) {
	if c.target, err = filepath.EvalSymlinks(c.path); err != nil {
		return fmt.Errorf("its path or link cannot be followed: %w", err)
	}
	if c.existing, err = os.Stat(c.target); err != nil {
		return err
	}
	if !c.existing.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	c.mode = c.existing.Mode().Perm()
	data, err := os.ReadFile(c.target)
	c.before = string(data)
	return err
}

// mergeText keeps a byte order mark, and gives new lines the ending that the file uses.
func mergeText(before string, merge Format, settings string) (after string, err error) {
	if !utf8.ValidString(before) {
		return "", errors.New("it is not UTF-8 text")
	}
	text := strings.TrimPrefix(before, "\ufeff")
	if strings.TrimSpace(text) == "" {
		return settings, nil
	}
	mark := strings.TrimSuffix(before, text)
	if strings.Count(text, "\r\n") != strings.Count(text, "\n") || !strings.Contains(text, "\n") {
		after, err = merge(text, settings)
		return mark + after, err
	}
	after, err = merge(strings.ReplaceAll(text, "\r\n", "\n"), settings)
	return mark + strings.ReplaceAll(after, "\n", "\r\n"), err
}

// IsNeeded is false if the file has the settings already.
func (c *Change) IsNeeded() bool { return c.after != c.before }

// MakePrivate closes the file to other users when it is written, and reports whether it was open to them.
func (c *Change) MakePrivate() (wasOpen bool) {
	wasOpen = c.mode&0o077 != 0
	c.mode &^= 0o077
	return wasOpen
}

// Write replaces the file in one step. It returns the name of the backup, or "" for a new file.
func (c *Change) Write() (backup string, err error) {
	dir := filepath.Dir(c.target)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	pending, err := renameio.NewPendingFile(c.target, renameio.WithTempDir(dir), renameio.WithStaticPermissions(c.mode))
	if err != nil {
		return "", err
	}
	defer func() { _ = pending.Cleanup() }()
	if _, err := pending.WriteString(c.after); err != nil {
		return "", err
	}
	if c.existing != nil {
		// Under sudo the file must stay its user's. Anyone else may be unable to keep the group, and loses nothing by that.
		if owner, ok := c.existing.Sys().(*syscall.Stat_t); ok {
			_ = pending.Chown(int(owner.Uid), int(owner.Gid))
		}
		if backup, err = c.backUp(); err != nil {
			return "", err
		}
	}
	return backup, pending.CloseAtomicallyReplace()
}

// backUp takes the first free name of FILE.bak, FILE.bak.2 and so on. That is beside a link, not its target, which
// may be in a repository.
func (c *Change) backUp() (string, error) {
	name := c.path + ".bak"
	for next := 2; ; next++ {
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, private)
		if errors.Is(err, fs.ErrExist) {
			name = fmt.Sprintf("%s.bak.%d", c.path, next)
			continue
		}
		if err != nil {
			return "", err
		}
		_, err = file.WriteString(c.before)
		if err = cmp.Or(err, file.Sync(), file.Close()); err != nil {
			_ = os.Remove(name)
		}
		return name, err
	}
}
