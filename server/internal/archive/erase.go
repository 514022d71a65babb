package archive

import (
	"encoding/json/jsontext"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
)

// Erase removes a namespace's records of some kinds, whichever server wrote them, unless they have tokens that erased
// does not accept. Those of the tenant's that cannot be read go too. isGone tells the keys of those that it removed.
func (a *Archive) Erase(tenant, namespace string, erased func(tokens []int32) bool, kinds ...Kind) (isGone func(key string) bool, err error) {
	// The writer may still add to it if the wait runs out.
	var gone sync.Map
	isGone = func(key string) bool {
		_, found := gone.Load(nameOf(key))
		return found
	}
	if a == nil {
		return isGone, nil
	}
	return isGone, a.writer.await(func() (err error) {
		for _, kind := range kinds {
			err = errors.Join(err, eraseFrom(a.folder.shelf(kind, tenant), namespace, erased, &gone))
		}
		return err
	})
}

func eraseFrom(shelf, namespace string, erased func([]int32) bool, gone *sync.Map) error {
	files, err := filesOn(shelf)
	var doomed []string
	follows := map[string]string{}
	for _, f := range files {
		h, b, ok := decode[jsontext.Value](f.path)
		follows[filepath.Base(f.path)] = h.Follows
		if !ok || h.Namespace == namespace && (len(b.Tokens) == 0 || erased(b.Tokens)) {
			doomed = append(doomed, filepath.Base(f.path))
		}
	}
	for _, name := range doomed {
		for earlier, listed := follows[name]; listed; earlier, listed = follows[name] {
			err = errors.Join(err, file{path: filepath.Join(shelf, name)}.remove())
			gone.Store(name, true)
			delete(follows, name)
			name = earlier
		}
	}
	return err
}

// Redact lets change take text out of each of a tenant's records of a kind, and returns once they are replaced.
// change reports whether it did. Records that cannot be read or replaced are removed.
func Redact[Content any](a *Archive, kind Kind, tenant string, change func(namespace string, content *Content) bool) error {
	if a == nil {
		return nil
	}
	return a.writer.await(func() error {
		files, err := filesOn(a.folder.shelf(kind, tenant))
		for _, f := range files {
			h, b, isKept := decode[Content](f.path)
			if isKept && change(h.Namespace, &b.Content) {
				data, encodeErr := encode(h, b)
				isKept = encodeErr == nil && write(f.path, data, f.written) == nil
			}
			if !isKept {
				err = errors.Join(err, f.remove())
			}
		}
		return err
	})
}

// Clear removes the records in a cache folder, and returns their bytes. A model's hash or some namespaces, if given,
// limit it to those.
func Clear(cacheDir, model string, namespaces []string) (freed int64, err error) {
	f := folderIn(cacheDir)
	files, err := f.selected(model, namespaces)
	for _, file := range files {
		freed += file.bytes
		err = errors.Join(err, file.remove())
	}
	if freed > 0 {
		_ = syscall.Rmdir(string(f)) // it fails unless the folder is empty
	}
	return freed, err
}

// Size returns the bytes that Clear would remove. It changes nothing.
func Size(cacheDir, model string, namespaces []string) (bytes int64, err error) {
	files, err := folderIn(cacheDir).selected(model, namespaces)
	for _, file := range files {
		bytes += file.bytes
	}
	return bytes, err
}

// selected counts a record that was written before its model's hash was known as every model's.
func (f folder) selected(model string, namespaces []string) (selected []file, err error) {
	shelves, err := f.shelves("")
	for _, shelf := range shelves {
		files, shelfErr := filesOn(shelf)
		err = errors.Join(err, shelfErr)
		for _, file := range files {
			h, headerErr := file.header()
			if !errors.Is(headerErr, errForeign) && (model == "" || h.Model == "" || h.Model == model) && (len(namespaces) == 0 || slices.Contains(namespaces, h.Namespace)) {
				selected = append(selected, file)
			}
		}
	}
	return selected, err
}
