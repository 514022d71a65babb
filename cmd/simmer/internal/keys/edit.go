package keys

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"simmer/cmd/simmer/internal/flags"
)

// edit replaces the file, which need not exist, in one step with the lines that change returns.
func (r request) edit(change func(*flags.KeysFile) ([]string, error)) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s is left as it is: %w", r.file, err)
		}
	}()
	target := r.file
	if _, err := os.Lstat(target); err == nil {
		if target, err = filepath.EvalSymlinks(target); err != nil {
			return err
		}
	}
	// Of two edits at once, one would be lost. The lock is the folder's, since the file is replaced.
	lock := flock.New(filepath.Dir(target), flock.SetFlag(os.O_RDONLY))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()

	text, err := flags.ReadKeysText(target)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := flags.ParseKeysFile(text)
	if err != nil {
		return err
	}
	lines, err := change(file)
	if err != nil {
		return err
	}
	lineEnd := "\n"
	if strings.Contains(text, "\r\n") {
		lineEnd = "\r\n"
	}
	text = strings.Join(withoutLastBlanks(lines), lineEnd) + lineEnd
	if _, err := flags.ParseKeysFile(text); err != nil {
		return fmt.Errorf("it would be wrong at %w", err)
	}
	return r.replace(target, text)
}

// replace makes the file private. One that was opened to a group alone stays so, since the server may read it that way.
func (r request) replace(target, text string) error {
	const private, groupReads = 0o600, 0o040
	mode := fs.FileMode(private)
	old, err := os.Stat(target)
	exists := err == nil
	wasOpen := exists && old.Mode()&0o007 != 0
	switch {
	case exists && !old.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case exists && !wasOpen:
		mode |= old.Mode() & groupReads
	}
	pending, err := renameio.NewPendingFile(target, renameio.WithTempDir(filepath.Dir(target)), renameio.WithStaticPermissions(private))
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	if exists {
		// Under sudo the file must stay its user's, or the server could not read it, and would keep a revoked key.
		owner := old.Sys().(*syscall.Stat_t)
		if err := pending.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			return fmt.Errorf("its owner and group cannot be kept: %w", err)
		}
	}
	if err := pending.Chmod(mode); err != nil {
		return err
	}
	if _, err := pending.WriteString(text); err != nil {
		return err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return err
	}
	if wasOpen {
		fmt.Fprintf(r.notes, "Only its owner can read %s now. If the server runs as another user, give the file to that user.\n", r.file)
	}
	return nil
}

func isBlank(line string) bool { return strings.TrimSpace(line) == "" }

func withoutLastBlanks(lines []string) []string {
	for len(lines) > 0 && isBlank(lines[len(lines)-1]) {
		lines = lines[:len(lines)-1]
	}
	return lines
}
