package hub

import (
	"errors"
	"net/http"
	"strings"
	"time"
)

var (
	errChanged     = errors.New("the file changed on the server during the download: run again")
	errUnconfirmed = errors.New("the server does not say that the rest is of the same file")
)

// version is what a server says of a file that has no checksum, in HTTP's validators.
//
// Each reply is compared with it. If-Range would leave that to the server, which may ignore it.
type version struct {
	etag string
	// modified is empty unless it is a strong validator.
	modified string
}

func versionOf(header http.Header) *version {
	v := &version{etag: header.Get("Etag")}
	// A file can change twice in a second, and some servers give the present as its date.
	if modified, err := http.ParseTime(header.Get("Last-Modified")); err == nil && serverTime(header).Sub(modified) > time.Second {
		v.modified = header.Get("Last-Modified")
	}
	return v
}

// serverTime is the clock that the reply's other dates go by.
func serverTime(header http.Header) time.Time {
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		return date
	}
	return time.Now()
}

func (v *version) hasStrongETag() bool { return v.etag != "" && !strings.HasPrefix(v.etag, "W/") }

// canResume is true if the same version means the same bytes. That holds for nil, which stands for a file of a commit.
func (v *version) canResume() bool { return v == nil || v.hasStrongETag() || v.modified != "" }

// check returns an error unless the reply, which is to be written from offset on, is of this version.
func (v *version) check(header http.Header, offset int64) error {
	if v == nil {
		return nil
	}
	etag, modified := header.Get("Etag"), header.Get("Last-Modified")
	switch {
	case v.hasStrongETag() && etag == v.etag:
		return nil // mirrors of one file may differ in its date
	case v.etag != "" && etag != "" && etag != v.etag, v.modified != "" && modified != "" && modified != v.modified:
		return errChanged
	case !v.canResume() || v.modified != "" && modified == v.modified:
		return nil
	case offset > 0:
		return errUnconfirmed
	}
	return errChanged // the listing made the same request, and got a validator
}
