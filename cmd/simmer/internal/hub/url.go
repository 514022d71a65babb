package hub

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
)

// URL returns the local path of the file at an address, downloading it if it is new or has changed.
// For a split model it brings all parts, and returns the first.
func (o Options) URL(ctx context.Context, address string) (string, error) {
	return o.download(ctx, address, "")
}

// SaveURL downloads as URL does, but to a path outside the cache. A file that is there already is kept.
func (o Options) SaveURL(ctx context.Context, address, target string) error {
	targets := partsOf(target)
	if _, err := os.Stat(targets[0]); err == nil {
		return nil
	}
	workDir := targets[0] + ".download"
	first, err := o.download(ctx, address, workDir)
	if err != nil {
		return err
	}
	parts := partsOf(first)
	if len(parts) != len(targets) {
		return fmt.Errorf("%s must be named as a model of %d parts", target, len(parts))
	}
	// The first part comes last, since it stands for the whole.
	for i := len(parts) - 1; i >= 0; i-- {
		blob, err := filepath.EvalSymlinks(parts[i])
		if err == nil {
			err = os.Rename(blob, targets[i])
		}
		if err != nil {
			return err
		}
	}
	return os.RemoveAll(workDir)
}

// download treats an address as a repo of its own, in dir or else in the cache.
func (o Options) download(ctx context.Context, address, dir string) (string, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", errors.New("the address of a model must be an http or https URL")
	}
	name := path.Base(u.Path)
	if name == "." || !isSafePath(name) {
		name = "model.gguf"
	}
	// Messages name the file alone, since the query may hold a secret.
	f, err := o.repoFetcher(name)
	if err != nil {
		return "", err
	}
	if dir == "" {
		dir = filepath.Join(f.env.cacheDir, "urls--"+digest(address))
	}
	f.cache = repoCache{dir: dir, locksDir: filepath.Join(dir, ".locks")}
	list := func(ctx context.Context) (listing, error) { return f.client.listURL(ctx, u, name) }
	files, err := f.get(ctx, want{cached: f.cache.find(pickFile(name)), list: list, pick: pickFile(name)})
	return files.Model, err
}

// listURL names each part by what the server says of it, so that a changed file is neither reused nor resumed.
func (c *client) listURL(ctx context.Context, u *url.URL, name string) (listing, error) {
	head := listing{files: map[string]remoteFile{}}
	for _, part := range partsOf(name) {
		address := *u
		if part != name {
			address.Path = path.Join(path.Dir(u.Path), part)
		}
		// A signed URL is valid for GET alone, so HEAD would not do.
		err := c.get(ctx, &address, "", func(resp *http.Response) error {
			if err := checkMagic(resp.Body); err != nil {
				return err
			}
			if resp.ContentLength <= 0 {
				return fmt.Errorf("%s does not give the file's size: download it, and pass its path", u.Host)
			}
			blob := digest(fmt.Sprint(address.String(), resp.ContentLength, resp.Header["Etag"], resp.Header["Last-Modified"]))
			head.files[part] = remoteFile{path: part, size: resp.ContentLength, blob: blob, address: &address, version: versionOf(resp.Header)}
			head.commit = digest(head.commit + blob)
			return nil
		})
		if err != nil {
			return listing{}, err
		}
	}
	return head, nil
}

// digest has the length of a Git object ID.
func digest(text string) string { return fmt.Sprintf("%.20x", sha256.Sum256([]byte(text))) }
