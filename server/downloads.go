package server

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"simmer/server/internal/fault"
	"simmer/server/internal/native"
	"simmer/server/internal/roster"
	"simmer/server/internal/wire"
)

// sidecarKinds are the files beside a model that Simmer uses: the projector, and draft heads.
var sidecarKinds = []string{"mmproj", "mtp", "dflash", "eagle3"}

const (
	// maxDownloads counts those that are paused too.
	maxDownloads     = 16
	progressInterval = 200 * time.Millisecond
)

// download is one run of POST /models. The shelf's lock guards progress and running.
type download struct {
	progress map[string]native.Progress
	running  bool
	stop     context.CancelFunc
	// begun is closed at the first byte or at the end, and ended once err is set.
	begun, ended chan struct{}
	err          error
}

// downloadModel answers once bytes are coming, so that a name that leads nowhere is the request's own error.
func (s *Server) downloadModel(c *catalog, reply *wire.Reply, r *http.Request) error {
	var q struct {
		Model    string   `json:"model"`
		Sidecars []string `json:"sidecars"`
	}
	if err := wire.Decode(r, &q); err != nil {
		return err
	}
	switch m := c.named(q.Model); {
	case slices.ContainsFunc(q.Sidecars, func(kind string) bool { return !slices.Contains(sidecarKinds, kind) }):
		return fault.Invalid("sidecars may only have %s", strings.Join(sidecarKinds, ", "))
	case m != nil && c.status(m) != roster.Unloaded:
		return fault.Invalid("model '%s' is running, unload it first", q.Model)
	}
	d, err := s.startDownload(q.Model, q.Sidecars)
	if err != nil {
		return err
	}
	select {
	case <-d.begun:
	case <-r.Context().Done():
		return r.Context().Err()
	}
	select {
	case <-d.ended:
		if d.err != nil {
			return fault.Invalid("cannot download: %v", d.err)
		}
	default:
	}
	return reply.JSON(wire.Object{"success": true})
}

func (s *Server) startDownload(name string, sidecars []string) (*download, error) {
	s.shelf.mu.Lock()
	defer s.shelf.mu.Unlock()
	switch earlier := s.shelf.downloads[name]; {
	case earlier != nil && earlier.running:
		return nil, fault.Invalid("model '%s' is already downloading", name)
	case earlier == nil && len(s.shelf.downloads) >= maxDownloads:
		return nil, fault.Invalid("%d downloads are unfinished: finish or delete one first", maxDownloads)
	}
	ctx, stop := context.WithCancel(s.open)
	d := &download{progress: map[string]native.Progress{}, running: true, stop: stop, begun: make(chan struct{}), ended: make(chan struct{})}
	s.shelf.downloads[name] = d
	go s.runDownload(ctx, d, name, sidecars)
	return d, nil
}

func (s *Server) runDownload(ctx context.Context, d *download, name string, sidecars []string) {
	begin := sync.OnceFunc(func() { close(d.begun) })
	defer begin()
	defer close(d.ended)
	defer d.stop()
	var announcedAt time.Time
	d.err = s.shelf.Download(ctx, name, sidecars, func(file string, done, total int64) {
		s.shelf.mu.Lock()
		defer s.shelf.mu.Unlock()
		d.progress[file] = native.Progress{Done: done, Total: total}
		if done == total || time.Since(announcedAt) >= progressInterval {
			announcedAt = time.Now()
			s.events.publish(modelEvent{Model: name, Event: "download_progress", Data: maps.Clone(d.progress)})
		}
		begin()
	})
	if d.err == nil {
		d.err = s.reload()
	}

	s.shelf.mu.Lock()
	defer s.shelf.mu.Unlock()
	if d.running = false; d.err == nil || len(d.progress) == 0 {
		delete(s.shelf.downloads, name)
	}
	switch {
	case d.err == nil:
		s.events.publish(modelEvent{Model: name, Event: "download_finished"})
	case errors.Is(d.err, context.Canceled):
		s.events.publish(modelEvent{Model: name, Event: "download_failed", Data: wire.Object{"stopped": true}})
	default:
		s.options.Log.Warn("a download failed", "cause", d.err)
		s.events.publish(modelEvent{Model: name, Event: "download_failed", Data: wire.Object{"error": d.err.Error()}})
	}
}

// pause ends a model's download and keeps its partial files. It reports whether there is an unfinished one.
func (l *shelf) pause(name string) bool {
	l.mu.Lock()
	d := l.downloads[name]
	l.mu.Unlock()
	if d != nil {
		d.stop()
		<-d.ended
	}
	return d != nil
}

func (l *shelf) isUnfinished(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.downloads[name] != nil
}

// unfinished lists the downloads.
func (l *shelf) unfinished() (listings []native.Listing) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(l.downloads)) {
		status := &native.Status{Value: "incomplete", Origin: string(FromCache), Removable: true}
		if d := l.downloads[name]; d.running {
			status.Value, status.Progress = "downloading", maps.Clone(d.progress)
		}
		listings = append(listings, native.Listing{Names: []string{name}, Status: status})
	}
	return listings
}

// cancel ends a model's download and deletes its partial files. It reports whether there was one.
func (l *shelf) cancel(name string) (bool, error) {
	if !l.pause(name) {
		return false, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// Another request may have resumed it since.
	if d := l.downloads[name]; d != nil && !d.running {
		delete(l.downloads, name)
	}
	return true, l.DropPartial(name)
}

// deleteModel lets running requests finish, since a loaded model outlives the names of its files.
func (s *Server) deleteModel(c *catalog, reply *wire.Reply, r *http.Request) error {
	name, sidecar := r.URL.Query().Get("model"), r.URL.Query().Get("sidecar")
	m := c.named(name)
	switch {
	case name == "":
		return fault.Invalid("model is missing from the query")
	case sidecar != "" && !slices.Contains(sidecarKinds, sidecar):
		return fault.Invalid("sidecar must be one of %s", strings.Join(sidecarKinds, ", "))
	case m != nil && m.Origin != FromCache:
		return fault.Invalid("model '%s' cannot be deleted: it is from --models-dir or a preset", name)
	case sidecar != "" && m != nil && c.status(m) != roster.Unloaded:
		return fault.Invalid("model '%s' is running, unload it first", name)
	case sidecar != "" && s.shelf.isUnfinished(name):
		return fault.Invalid("model '%s' has an unfinished download: finish it, or delete it without sidecar", name)
	}
	var cancelled bool
	var err error
	if sidecar == "" {
		cancelled, err = s.shelf.cancel(name)
	}
	switch {
	case err != nil:
		return err
	case m == nil && !cancelled:
		return &wire.Error{Status: http.StatusNotFound, Message: "model '" + name + "' is not found"}
	case m == nil:
		s.events.publish(modelEvent{Model: name, Event: "model_remove"})
	default:
		if err := errors.Join(s.shelf.Remove(m.Names[0], sidecar), s.reload()); err != nil {
			return err
		}
	}
	return reply.JSON(wire.Object{"success": true})
}
