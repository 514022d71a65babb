package disk

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// A cache folder may be anyone's, and names such as prompts/items are common. So a file counts
// as Simmer's only if both its name and its content say so, or if the index lists it.

const (
	indexName       = "index.db"
	lockName        = "lock"
	temporaryPrefix = "simmer-item-"
)

var (
	shardName = regexp.MustCompile(`^[0-9a-f]{2}$`)
	// bareNumber is how earlier releases named their temporary files.
	bareNumber = regexp.MustCompile(`^\d+$`)
	// indexMarks are words of the schema. There are two, so that damage to one leaves the other.
	indexMarks = []string{"eviction_order", "state_bytes"}
)

// readDir takes a folder that is missing, or is a file, for an empty one.
func readDir(dir string) ([]fs.DirEntry, error) {
	files, err := os.ReadDir(dir)
	if errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	return files, ignoreMissing(err)
}

// shards returns the folders that items are spread over, and whether items/ holds anything else.
func (f *Folder) shards() (dirs []string, others bool, err error) {
	files, err := readDir(f.items())
	for _, file := range files {
		if shardName.MatchString(file.Name()) && file.IsDir() {
			dirs = append(dirs, filepath.Join(f.items(), file.Name()))
		}
	}
	return dirs, len(dirs) < len(files), err
}

// namedLikeItems returns the regular files that lie where an item of their name would, and whether there are
// others. It reads none of them.
func (f *Folder) namedLikeItems() (names []Name, others bool, err error) {
	dirs, others, err := f.shards()
	if err != nil {
		return nil, false, err
	}
	for _, dir := range dirs {
		files, err := readDir(dir)
		if err != nil {
			return nil, false, err
		}
		for _, file := range files {
			if name := ParseName(file.Name()); file.Type().IsRegular() && f.path(name) == filepath.Join(dir, file.Name()) {
				names = append(names, name)
			} else {
				others = true
			}
		}
	}
	return names, others, nil
}

func (f *Folder) isItem(name Name) bool { return beginsWith(f.path(name), magic) }

func (f *Folder) holdsItems() bool {
	names, _, _ := f.namedLikeItems()
	return slices.ContainsFunc(names, f.isItem)
}

// temporaryFiles returns the items that are being written, or were when a server was killed.
func (f *Folder) temporaryFiles() (paths []string, others bool) {
	files, _ := readDir(f.temporary())
	for _, file := range files {
		name, path := file.Name(), filepath.Join(f.temporary(), file.Name())
		if file.Type().IsRegular() && (strings.HasPrefix(name, temporaryPrefix) || bareNumber.MatchString(name) && beginsWith(path, magic)) {
			paths = append(paths, path)
		}
	}
	return paths, len(paths) < len(files)
}

func beginsWith(path, prefix string) bool {
	return string(readStart(path, len(prefix))) == prefix
}

// isShared reports whether the folder holds more than Simmer puts there.
func (f *Folder) isShared() bool {
	files, _ := readDir(f.dir)
	_, amongItems, _ := f.namedLikeItems()
	_, amongTemporary := f.temporaryFiles()
	return amongItems || amongTemporary || slices.ContainsFunc(files, func(file fs.DirEntry) bool {
		return !slices.Contains([]string{"items", "tmp", slotsName, guestSlotsName, pinsName, lockName}, file.Name()) && !strings.HasPrefix(file.Name(), indexName)
	})
}

// checkNamesAreFree returns an error if another's file has a name that opening the folder would write to or lock.
func (f *Folder) checkNamesAreFree() error {
	const logMagic, sharedMemoryStub, sharedMemoryPage = "\x37\x7f\x06", 3, 32 << 10
	_, err := os.Lstat(f.indexPath())
	// SQLite's side files belong to the index if there is one. Without one, they would be removed.
	hasIndex := err == nil
	isOurs := map[string]func(path string, size int64) bool{
		lockName:               func(string, int64) bool { return false },
		indexName:              func(string, int64) bool { return f.indexIsOurs() },
		indexName + "-journal": func(string, int64) bool { return hasIndex },
		indexName + "-wal":     func(path string, _ int64) bool { return hasIndex || beginsWith(path, logMagic) },
		indexName + "-shm": func(_ string, size int64) bool {
			return hasIndex || size == sharedMemoryStub || size%sharedMemoryPage == 0
		},
	}
	for name, isOurs := range isOurs {
		path := filepath.Join(f.dir, name)
		if info, err := os.Lstat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > 0 && !isOurs(path, info.Size())) {
			return fmt.Errorf("%s is not Simmer's, and is left alone: move it, or give another --cache-dir", path)
		}
	}
	return nil
}

// indexIsOurs also accepts a database without tables, which is what another server has just created.
func (f *Folder) indexIsOurs() bool {
	// SQLite does the reading, since closing the file by any other means would drop this process's locks on it.
	// As immutable, it gets neither locks nor side files.
	address := url.URL{Scheme: "file", Path: f.indexPath(), RawQuery: "mode=ro&immutable=1"}
	db, err := sql.Open("sqlite3", address.String())
	if err != nil {
		return false
	}
	defer func() { _ = db.Close() }()
	var tables []byte
	if err := db.QueryRow("SELECT coalesce(group_concat(sql), '') FROM sqlite_schema").Scan(&tables); err != nil {
		return f.holdsItems() || hasIndexMark(readStart(f.indexPath(), schemaBytes))
	}
	if len(tables) == 0 {
		tables = readStart(f.indexPath()+"-wal", schemaBytes)
		return !bytes.Contains(tables, []byte("CREATE ")) || hasIndexMark(tables)
	}
	return hasIndexMark(tables)
}

func hasIndexMark(text []byte) bool {
	return slices.ContainsFunc(indexMarks, func(mark string) bool { return bytes.Contains(text, []byte(mark)) })
}

// schemaBytes is as much of a database or its log as holds the schema.
const schemaBytes = 1 << 20

// readStart returns a file's first bytes, or fewer if it cannot be read.
func readStart(path string, limit int) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	start, _ := io.ReadAll(io.LimitReader(file, int64(limit)))
	return start
}
