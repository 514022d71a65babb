// Package media reads the files that a request's image URLs name, from where the server's owner allows.
package media

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	maxFileBytes = 32 << 20
	// maxRequestBytes bounds what a short request can have read.
	maxRequestBytes = 256 << 20
	fetchTimeout    = 20 * time.Second
	maxRedirects    = 5
)

// Sources says where images may come from, beside the request itself.
type Sources struct {
	// Dir is the folder that file:// URLs are relative to, or empty.
	Dir string
	// Hosts may be fetched from. Each is a name, a name with a port, or * for any.
	Hosts []string
}

// Reader reads the images of one request.
type Reader struct {
	Sources
	bytesLeft int
}

// NewReader returns a reader that has read nothing.
func (s Sources) NewReader() *Reader { return &Reader{s, maxRequestBytes} }

// Read returns the file at an address. Its errors are for the client.
func (r *Reader) Read(ctx context.Context, address string) ([]byte, error) {
	scheme, rest, _ := strings.Cut(address, ":")
	switch strings.ToLower(scheme) {
	case "data":
		return decodeData(rest)
	case "file":
		return r.readFile(strings.TrimPrefix(rest, "//"))
	case "http", "https":
		return r.fetch(ctx, address)
	}
	return nil, errors.New("its URL must begin with data:, file://, http:// or https://")
}

// IsInline reports whether an address holds its file itself.
func IsInline(address string) bool {
	scheme, _, _ := strings.Cut(address, ":")
	return strings.EqualFold(scheme, "data")
}

// decodeData ignores the media type, which clients often get wrong.
func decodeData(text string) ([]byte, error) {
	header, data, _ := strings.Cut(text, ",")
	if !strings.HasSuffix(header, ";base64") {
		return nil, errors.New("a data URL must have the form data:image/png;base64,DATA")
	}
	file, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(data, "=\r\n"))
	if err != nil {
		return nil, fmt.Errorf("its data is not base64: %w", err)
	}
	return file, nil
}

func (r *Reader) readFile(name string) ([]byte, error) {
	if r.Dir == "" {
		return nil, errors.New("file:// URLs are not allowed unless the server is started with --media-path")
	}
	root, err := os.OpenRoot(r.Dir)
	if err != nil {
		return nil, errors.New("the folder of --media-path cannot be opened")
	}
	defer func() { _ = root.Close() }()
	// The folder is the root, so file:///a.png is in it too.
	name = strings.TrimLeft(name, "/")
	// Opening a named pipe would wait for ever.
	if info, err := root.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("there is no file %.200q inside the folder of --media-path", name)
	}
	file, err := root.Open(name)
	if err != nil {
		return nil, fmt.Errorf("the file %q cannot be opened", name)
	}
	defer func() { _ = file.Close() }()
	return r.readAll(file)
}

func (r *Reader) fetch(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.New("its URL is not valid")
	}
	if err := r.checkHost(request.URL); err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "simmer")
	client := http.Client{Timeout: fetchTimeout, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if len(earlier) > maxRedirects {
			return errors.New("too many redirects")
		}
		return r.checkHost(next.URL)
	}}
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("it cannot be fetched: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it cannot be fetched: %s answered with status %d", request.URL.Host, response.StatusCode)
	}
	return r.readAll(response.Body)
}

func (r *Reader) checkHost(address *url.URL) error {
	if slices.ContainsFunc(r.Hosts, func(host string) bool {
		return host == "*" || strings.EqualFold(host, address.Host) || strings.EqualFold(host, address.Hostname())
	}) {
		return nil
	}
	return fmt.Errorf("nothing is fetched from %.200q unless --media-hosts names it: send the image as a data URL", address.Host)
}

func (r *Reader) readAll(source io.Reader) ([]byte, error) {
	limit := min(maxFileBytes, r.bytesLeft)
	file, err := io.ReadAll(io.LimitReader(source, int64(limit)+1))
	if err != nil {
		return nil, fmt.Errorf("it cannot be read: %w", err)
	}
	if len(file) > limit {
		return nil, fmt.Errorf("it is too large: a file may have %d MiB, and those of a request %d MiB", maxFileBytes>>20, maxRequestBytes>>20)
	}
	r.bytesLeft -= len(file)
	return file, nil
}
