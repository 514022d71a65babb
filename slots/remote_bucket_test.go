package slots

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// bucket stands in for a store whose faults a test chooses. tests/fleet_test.go has a real one.
type bucket struct {
	*httptest.Server
	t       *testing.T
	mu      sync.Mutex
	objects map[string][]byte
	// requests counts by method and kind of object, such as "GET items".
	requests map[string]int
	// fault may answer a request itself, and reports whether it did.
	fault func(kind string, w http.ResponseWriter, r *http.Request) bool
}

const bucketPath = "/bucket/fleet/"

func newBucket(t *testing.T) *bucket {
	b := &bucket{t: t, objects: map[string][]byte{}, requests: map[string]int{}}
	b.Server = httptest.NewServer(b)
	t.Cleanup(b.Close)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_S3": b.URL, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_PROFILE": "", "AWS_CONFIG_FILE": "/dev/null", "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
	} {
		t.Setenv(name, value)
	}
	return b
}

func (b *bucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key, isObject := strings.CutPrefix(r.URL.Path, bucketPath)
	isList := r.Method == http.MethodGet && r.URL.Query().Has("list-type")
	if !isList && (!isObject || r.URL.RawQuery != "") {
		b.t.Errorf("only objects may be listed, read, written and deleted, not %s", r.URL)
		return
	}
	body, err := io.ReadAll(r.Body)
	kind := "LIST"
	if !isList {
		kind = r.Method + " " + strings.Split(key, "/")[1]
	}
	b.mu.Lock()
	b.requests[kind]++
	fault := b.fault
	object, found := b.objects[key]
	b.mu.Unlock()
	switch {
	case err != nil || fault != nil && fault(kind, w, r):
	case r.Method == http.MethodPut:
		b.edit(func(objects map[string][]byte) { objects[key] = body })
	case r.Method == http.MethodDelete:
		b.edit(func(objects map[string][]byte) { delete(objects, key) })
		w.WriteHeader(http.StatusNoContent)
	case isList:
		b.list(w, r.URL.Query().Get("prefix"))
	case found:
		objectHeaders(w, len(object))
		_, _ = w.Write(object)
	default:
		refuse(w, http.StatusNotFound, "NoSuchKey")
	}
}

func (b *bucket) list(w io.Writer, prefix string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, _ = io.WriteString(w, "<ListBucketResult>")
	for key, object := range b.objects {
		if key = path.Base(bucketPath) + "/" + key; strings.HasPrefix(key, prefix) {
			_, _ = fmt.Fprintf(w, "<Contents><Key>%s</Key><Size>%d</Size></Contents>", key, len(object))
		}
	}
	_, _ = io.WriteString(w, "</ListBucketResult>")
}

func objectHeaders(w http.ResponseWriter, size int) {
	w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
	w.Header().Set("Content-Length", strconv.Itoa(size))
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%[1]s</Message></Error>", code)
}

func (b *bucket) edit(change func(objects map[string][]byte)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(b.objects)
}

// fail has answer take the requests whose kind contains which. A nil answer ends that.
func (b *bucket) fail(which string, answer http.HandlerFunc) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fault = func(kind string, w http.ResponseWriter, r *http.Request) bool {
		if answer == nil || !strings.Contains(kind, which) {
			return false
		}
		answer(w, r)
		return true
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// count returns the requests since it was last called.
func (b *bucket) count() map[string]int {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer clear(b.requests)
	return maps.Clone(b.requests)
}

// options returns those of a server with a model file and a folder of its own.
func (b *bucket) options(ram, disk int64) Options {
	options := onDisk(b.t, ram, disk)
	var err error
	options.Remote, err = OpenRemote("s3:/" + bucketPath)
	require.NoError(b.t, err)
	return options
}

// replica returns a server with a RAM tier that has reached the store.
func (b *bucket) replica(kind string) *rig {
	return b.join(newFake(kind, 16384), b.options(roomy, 0))
}

func (b *bucket) join(fake *fakeEngine, options Options) *rig {
	r := newRig(b.t, fake, options)
	r.awaitLog("the remote cache is on", 1)
	return r
}

// seed leaves what a server computes for requests in the store.
func (b *bucket) seed(kind string, requests ...Request) {
	r := b.replica(kind)
	for _, request := range requests {
		r.ask(request)
		r.settle()
	}
	r.stop()
	b.count()
}

func (r *rig) awaitLog(text string, times int) {
	r.t.Helper()
	r.waitFor(func(Stats) bool { return strings.Count(r.log.String(), text) >= times })
}
