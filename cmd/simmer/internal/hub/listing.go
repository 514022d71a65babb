package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
)

const maxPageBytes = 64 << 20

var (
	commitID = regexp.MustCompile(`^[0-9a-f]{40}$`)
	blobID   = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	nextLink = regexp.MustCompile(`<([^>]*)>\s*;\s*rel="?next"?`)
)

// listing is a repo at one commit. Its commit and paths are safe to use in file names.
type listing struct {
	commit string
	files  map[string]remoteFile // by path
}

func (l listing) paths() []string { return slices.Sorted(maps.Keys(l.files)) }

type remoteFile struct {
	path    string
	size    int64
	blob    string // the SHA-256 of an LFS file, else the Git object ID; unchecked
	isLFS   bool
	address *url.URL
	// version is nil for a file of a commit, which cannot change.
	version *version
}

// treeEntry is one element of the Hub's answer to a tree request.
type treeEntry struct {
	Type, Path, OID string
	Size            int64
	LFS             *struct{ OID string }
}

// retryListing makes one short attempt if a cached model would do.
func (f fetcher) retryListing(ctx context.Context, canFallBack bool, list func(context.Context) (listing, error)) (listing, error) {
	timeout := f.limits.listing
	if canFallBack {
		timeout = f.limits.cachedListing
	}
	start, retry := time.Now(), f.newBackoff()
	for {
		deadline := start.Add(timeout + retry.paused)
		attempt, cancel := context.WithDeadlineCause(ctx, deadline, fmt.Errorf("no answer in %v", timeout))
		head, err := list(attempt)
		cancel()
		if err == nil || canFallBack || !time.Now().Before(deadline) || !retry.again(ctx, err) {
			return head, err
		}
	}
}

// listMain lists the head of the main branch.
func (c *client) listMain(ctx context.Context) (listing, error) {
	var revision struct{ SHA string }
	if _, err := c.getPage(ctx, c.url("api/models", c.repo, "revision/main"), &revision); err != nil {
		return listing{}, err
	}
	if !commitID.MatchString(revision.SHA) {
		return listing{}, fmt.Errorf("%s gave %q as the commit of main", c.endpoint.Host, revision.SHA)
	}

	// Asking by commit keeps pages and parts consistent during an upload.
	head := listing{commit: revision.SHA, files: map[string]remoteFile{}}
	tree := c.url("api/models", c.repo, "tree", head.commit)
	for tree.RawQuery = "recursive=true"; tree.RawQuery != ""; {
		var entries []treeEntry
		nextQuery, err := c.getPage(ctx, tree, &entries)
		if err != nil {
			return listing{}, err
		}
		for _, entry := range entries {
			if entry.Type == "file" && isSafePath(entry.Path) {
				head.files[entry.Path] = entry.file(c.url(c.repo, "resolve", head.commit, entry.Path))
			}
		}
		tree.RawQuery = nextQuery
	}
	return head, nil
}

// getPage decodes u into page. Of the next page's link it returns only the
// query, because a mirror passes on links that point to the Hub itself.
func (c *client) getPage(ctx context.Context, u *url.URL, page any) (nextQuery string, err error) {
	err = c.get(ctx, u, "", func(resp *http.Response) error {
		body, err := io.ReadAll(io.LimitReader(resp.Body, maxPageBytes))
		if err != nil {
			return err
		}
		if err := json.Unmarshal(body, page); err != nil {
			return fmt.Errorf("%s does not answer like a Hugging Face Hub: %w", u.Host, err)
		}
		if link := nextLink.FindStringSubmatch(strings.Join(resp.Header.Values("Link"), ",")); link != nil {
			_, nextQuery, _ = strings.Cut(link[1], "?")
		}
		return nil
	})
	return nextQuery, err
}

func (e treeEntry) file(address *url.URL) remoteFile {
	if e.LFS != nil {
		return remoteFile{path: e.Path, size: e.Size, blob: e.LFS.OID, isLFS: true, address: address}
	}
	return remoteFile{path: e.Path, size: e.Size, blob: e.OID, address: address}
}

// isSafePath reports whether p stays inside a snapshot folder and can be printed.
func isSafePath(p string) bool {
	_, err := filepath.Localize(p)
	return err == nil && !strings.ContainsFunc(p, unicode.IsControl)
}
