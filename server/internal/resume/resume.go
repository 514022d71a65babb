// Package resume lets a stream outlive its connection, so that a client can read it again from any byte.
package resume

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"simmer/server/internal/fault"
	"simmer/server/internal/wire"
)

const (
	header     = "X-Conversation-Id"
	maxIDBytes = 1024
	maxStreams = 64
	// keptFor is how long a stream can be read after its end.
	keptFor = 5 * time.Minute
)

// key keeps each tenant's ids apart.
type key struct{ tenant, id string }

// Streams holds the latest stream of each conversation.
type Streams struct {
	mu     sync.Mutex
	recent *simplelru.LRU[key, *recording]
}

// New returns an empty Streams.
func New() *Streams {
	// No one could stop a stream that is no longer kept, so it then ends with its connection like any other.
	recent, _ := simplelru.NewLRU(maxStreams, func(_ key, r *recording) {
		r.release()
		if r.expiry != nil {
			r.expiry.Stop()
		}
	})
	return &Streams{recent: recent}
}

var errStopped = fault.Invalid("the request was cancelled by DELETE /v1/stream")

// Run has answer reply to a request. If that streams and names its conversation, it is recorded and goes on without its client.
func (s *Streams) Run(tenant string, reply *wire.Reply, r *http.Request, answer func(*http.Request) error) error {
	k := key{tenant, r.Header.Get(header)}
	if k.id == "" {
		return answer(r)
	}
	body, err := wire.PeekBody(r)
	var q struct {
		Stream bool `json:"stream"`
	}
	switch {
	case err != nil:
		return err
	case wire.Unmarshal(body, &q) != nil || !q.Stream:
		return answer(r)
	case len(k.id) > maxIDBytes:
		return fault.Invalid("%s is over %d bytes", header, maxIDBytes)
	}

	client := r.Context()
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(client))
	defer cancel(nil)
	recorded := &recording{
		startedAt: time.Now(),
		stop:      func() { cancel(errStopped) },
		release:   func() { context.AfterFunc(client, func() { cancel(nil) }) },
	}
	s.keep(k, recorded)
	var relaying sync.WaitGroup
	relay := reply.Relay()
	// Until the first bytes, the reply may still be an error with a status of its own.
	begin := sync.OnceFunc(func() {
		relaying.Go(func() {
			// A write fails once the client has left, and one that is still there is owed the last event.
			if err := recorded.replay(context.WithoutCancel(client), relay, 0); err != nil {
				relay.Fail(err)
			}
		})
	})
	reply.Record = func(lines []byte) {
		recorded.add(lines)
		begin()
	}
	defer func() {
		s.finish(k, recorded)
		relaying.Wait()
		// The caller reports a panic, straight to the client.
		reply.Record = nil
	}()
	if err = answer(r.WithContext(ctx)); err != nil && errors.Is(context.Cause(ctx), errStopped) {
		err = errStopped
	}
	if size, _ := recorded.state(); err == nil || size == 0 || fault.Of(err).Panic != "" {
		return err
	}
	// A failure is the stream's last event, so it must be sent before the recording ends.
	reply.Fail(err)
	return nil
}

func (s *Streams) keep(k key, r *recording) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recent.Remove(k)
	s.recent.Add(k, r)
}

func (s *Streams) finish(k key, r *recording) {
	r.end()
	if size, _ := r.state(); size == 0 {
		s.forget(k, r.startedAt)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A timer for a stream that is no longer kept would be memory without a bound.
	if kept, _ := s.recent.Peek(k); kept == r {
		startedAt := r.startedAt
		r.expiry = time.AfterFunc(keptFor, func() { s.forget(k, startedAt) })
	}
}

// Bytes is the memory of the streams that are kept.
func (s *Streams) Bytes() (bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.recent.Values() {
		bytes += r.bytes()
	}
	return bytes
}

// forget leaves a later stream of the conversation alone.
func (s *Streams) forget(k key, startedAt time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if kept, found := s.recent.Peek(k); found && kept.startedAt.Equal(startedAt) {
		s.recent.Remove(k)
	}
}

// find returns nil if the conversation that the query names has no stream.
func (s *Streams) find(tenant string, r *http.Request) (key, *recording, error) {
	k := key{tenant, r.URL.Query().Get("conv_id")}
	if k.id == "" {
		return k, nil, fault.Invalid("conv_id is missing from the query")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	recorded, _ := s.recent.Get(k)
	return k, recorded, nil
}

// Replay sends a conversation's stream from a byte on, and follows it until it ends.
func (s *Streams) Replay(tenant string, reply *wire.Reply, r *http.Request) error {
	offset, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("from"), "0"))
	if err != nil {
		return fault.Invalid("from must be a count of bytes")
	}
	_, recorded, err := s.find(tenant, r)
	if err != nil {
		return err
	}
	if recorded == nil {
		return &wire.Error{Status: http.StatusNotFound, Message: "that conversation has no stream, or it has expired"}
	}
	if size, _ := recorded.state(); size == 0 {
		return &wire.Error{Status: http.StatusServiceUnavailable, Message: "the stream has not begun yet"}
	}
	return recorded.replay(r.Context(), reply, offset)
}

// Stop ends a conversation's request and forgets its stream, if it has one.
func (s *Streams) Stop(tenant string, reply *wire.Reply, r *http.Request) error {
	k, recorded, err := s.find(tenant, r)
	if err != nil {
		return err
	}
	if recorded != nil {
		recorded.stop()
		s.forget(k, recorded.startedAt)
	}
	return reply.Empty()
}

// Lookup describes the streams of the conversations that a request names, each also as ID::MODEL.
func (s *Streams) Lookup(tenant string, reply *wire.Reply, r *http.Request) error {
	var q struct {
		IDs []string `json:"conversation_ids"`
	}
	if err := wire.Decode(r, &q); err != nil {
		return err
	}
	asked := map[string]bool{}
	for _, id := range q.IDs {
		asked[id] = true
	}
	s.mu.Lock()
	keys, recordings := s.recent.Keys(), s.recent.Values()
	s.mu.Unlock()
	var found []wire.Object
	for i, k := range keys {
		if conversation, _, _ := strings.Cut(k.id, "::"); k.tenant != tenant || !asked[k.id] && !asked[conversation] {
			continue
		}
		size, endedAt := recordings[i].state()
		found = append(found, wire.Object{
			"conversation_id": k.id, "is_done": !endedAt.IsZero(), "total_bytes": size,
			"started_at": recordings[i].startedAt.Unix(), "completed_at": max(0, endedAt.Unix()),
		})
	}
	return reply.JSON(found)
}
