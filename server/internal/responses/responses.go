// Package responses translates OpenAI's Responses API.
package responses

import (
	"cmp"
	"encoding/json/jsontext"
	"net/http"
	"path"
	"sync/atomic"

	"simmer/server/internal/archive"
	"simmer/server/internal/fault"
	"simmer/server/internal/generate"
	"simmer/server/internal/wire"
)

// API answers requests, and keeps recent responses for later ones to continue from.
type API struct {
	store     *store
	archive   *archive.Archive
	deletions atomic.Int64
}

// New returns an API that also has the responses in the archive, which may be nil.
func New(a *archive.Archive) *API {
	return &API{store: newStore(maxStoredResponses, maxStoredBytes), archive: a}
}

// Bytes is the memory of the stored responses.
func (a *API) Bytes() int { return a.store.size() }

// Create answers a conversation.
func (a *API) Create(chatter *generate.Chatter, reply *wire.Reply, r *http.Request) error {
	q, err := decode(chatter, r)
	if err != nil {
		return err
	}
	who := callerOf(r.Context(), q.CacheSalt)
	past, err := a.recall(r.Context(), who, q)
	if err != nil {
		return err
	}
	conversation, tools, err := q.conversation(past.items)
	if err != nil {
		return err
	}
	w := &writer{response: newResponse(chatter.Name(), q), tools: tools, encryptReasoning: q.includes(includeEncryptedReasoning), onlyPrefills: q.onlyPrefills()}
	if q.Stream {
		w.stream, reply.OnStreamError = reply, w.fail
	}
	owner := chatter.Owner(r.Context(), q.Params)
	// A client may continue from a response as soon as it has seen the end of it.
	_, summary, err := chatter.ChatAndKeep(r.Context(), conversation, q.Params, w.add, func(summary generate.Summary) error {
		if err := w.finish(summary); err != nil || !q.Store {
			return err
		}
		stored, err := newRecord(who, past, q.Input, w.response)
		if err == nil {
			a.keep(owner, stored, summary.CachedAs())
		}
		return err
	})
	if err != nil {
		return err
	}
	// What the client has seen is to outlast a kill, with the prompt by which its continuation is explained.
	if q.Store && owner.ModelHash != nil {
		a.archive.Settle(r.Context(), chatter.Explanations.CaughtUp())
	}
	if q.Stream {
		w.send("response."+w.response.Status, wire.Object{"response": w.response, "timings": summary.Timings()})
		return w.err
	}
	return reply.JSON(w.response)
}

// CountTokens returns the length of the prompt that a request renders to, with the responses that it continues from.
func (a *API) CountTokens(chatter *generate.Chatter, reply *wire.Reply, r *http.Request) error {
	q, err := decode(chatter, r)
	if err != nil {
		return err
	}
	past, err := a.recall(r.Context(), callerOf(r.Context(), q.CacheSalt), q)
	if err != nil {
		return err
	}
	conversation, _, err := q.conversation(past.items)
	if err != nil {
		return err
	}
	count, err := chatter.CountTokens(r.Context(), conversation, q.Params)
	if err != nil {
		return err
	}
	return reply.JSON(wire.Object{"object": "response.input_tokens", "input_tokens": count})
}

// Get returns a stored response.
func (a *API) Get(reply *wire.Reply, r *http.Request) error {
	id := path.Base(r.URL.Path)
	stored, found, err := a.find(callerOf(r.Context(), ""), id)
	if !found {
		return cmp.Or(err, notFound(id))
	}
	if r.URL.Query().Get("stream") == "true" {
		return fault.Invalid("stream is not supported for a stored response")
	}
	return reply.JSON(jsontext.Value(stored.body))
}

// Delete forgets a stored response. Those that continued from it keep their conversation.
func (a *API) Delete(reply *wire.Reply, r *http.Request) error {
	id := path.Base(r.URL.Path)
	if found, err := a.forget(callerOf(r.Context(), ""), id); !found {
		return cmp.Or(err, notFound(id))
	}
	return reply.JSON(wire.Object{"id": id, "object": "response", "deleted": true})
}

func notFound(id string) error {
	return &wire.Error{Status: http.StatusNotFound, Message: "response " + id + " " + notStored}
}
