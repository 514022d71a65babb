package server

import (
	"net/http"
	"sync"
	"time"

	"simmer/server/internal/roster"
	"simmer/server/internal/wire"
)

// modelEvent is what /models/sse sends.
type modelEvent struct {
	Model string `json:"model"`
	Event string `json:"event"`
	Data  any    `json:"data,omitzero"`
}

// maxUnreadEvents is how far a client may fall behind. Its stream then ends, since it would miss a change.
const maxUnreadEvents = 256

// modelEvents passes events to the clients of /models/sse, and never waits for one.
type modelEvents struct {
	mu      sync.Mutex
	clients map[chan modelEvent]bool
	// greeting is the first event for each client, if it has a name.
	greeting modelEvent
}

func (e *modelEvents) publish(event modelEvent) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for client := range e.clients {
		select {
		case client <- event:
		default:
			delete(e.clients, client)
			close(client)
		}
	}
}

func (e *modelEvents) greetWith(event modelEvent) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.greeting = event
}

func (e *modelEvents) subscribe() (events <-chan modelEvent, leave func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	client := make(chan modelEvent, maxUnreadEvents)
	if e.greeting.Event != "" {
		client <- e.greeting
	}
	if e.clients == nil {
		e.clients = map[chan modelEvent]bool{}
	}
	e.clients[client] = true
	return client, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.clients, client)
	}
}

// announce runs under the roster's lock.
func (m *served) announce(status roster.Status, failure error) {
	listing, data := m.listing(), wire.Object{"status": status}
	event := modelEvent{Event: "status_change", Data: data}
	if len(listing.Names) > 0 {
		event.Model = listing.Names[0]
	}
	if status == roster.Loaded {
		data["info"] = listing.ForOpenAI(time.Now())
	}
	if failure != nil {
		data["exit_code"], data["error"] = 1, failure.Error()
	}
	// /models cannot tell a client of a lone model that is still loading.
	if len(m.Names) == 0 {
		m.server.events.greetWith(event)
	}
	m.server.events.publish(event)
}

func (s *Server) streamModelEvents(reply *wire.Reply, r *http.Request) error {
	events, leave := s.events.subscribe()
	defer leave()
	// The headers tell the client that it will miss nothing from now on.
	err := reply.Raw("")
	for pings := time.Tick(defaultPingInterval); err == nil && r.Method != http.MethodHead; {
		select {
		case event, open := <-events:
			if !open {
				return nil
			}
			err = reply.Event("", event)
		case <-pings:
			err = reply.Ping()
		case <-r.Context().Done():
			return nil
		case <-s.open.Done():
			return nil
		}
	}
	return err
}
