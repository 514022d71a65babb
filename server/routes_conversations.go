package server

import (
	"net/http"
	"slices"
	"time"

	"github.com/gorilla/mux"

	"simmer/server/internal/fault"
	"simmer/server/internal/held"
	"simmer/server/internal/tenant"
	"simmer/server/internal/wire"
)

// conversationsAPI lists the conversations that the cache holds, and erases them.
type conversationsAPI struct {
	holdings *allHoldings
	keys     *keys
}

func (api conversationsAPI) routes(g guards) []route {
	return []route{
		{method: "GET", paths: []string{"/cache/conversations"}, handle: api.list, errors: wire.LlamaError, guard: g.conversations},
		{method: "DELETE", paths: []string{"/cache/conversations/{id}"}, handle: api.erase, errors: wire.LlamaError, guard: g.conversations},
	}
}

// heldConversation is an entry of GET /cache/conversations. Only its owner gets the title.
type heldConversation struct {
	ID      string    `json:"id"`
	Owner   string    `json:"owner"`
	Model   string    `json:"model"`
	Tokens  int       `json:"tokens"`
	Bytes   int64     `json:"bytes"`
	Tier    string    `json:"tier"`
	LastUse time.Time `json:"last_use"`
	Own     bool      `json:"own"`
	Title   string    `json:"title,omitempty"`
}

// ownConversations picks the caller's. The folder does not say whose a salted one is, so after a restart it takes the salt.
func ownConversations(r *http.Request) held.Picker {
	name, salted := tenant.Name(r.Context()), tenant.Namespace(r.Context(), r.URL.Query().Get("cache_salt"))
	// Strangers who share a tenant are apart only by their salts.
	isSharedWithStrangers := !tenant.CanCache(r.Context(), "")
	return func(namespace, owner string) bool {
		return namespace == salted || owner == name && !isSharedWithStrangers
	}
}

func (api conversationsAPI) list(reply *wire.Reply, r *http.Request) error {
	isOwn, listed := ownConversations(r), []heldConversation{}
	picks := isOwn
	if seesEveryone(r) {
		picks = func(string, string) bool { return true }
	}
	for _, h := range api.holdings.visibleTo(r) {
		conversations, err := h.conversations.Get(r.Context(), picks)
		if err != nil {
			return err
		}
		for _, c := range conversations {
			entry := heldConversation{
				ID: c.ID, Model: c.Model, Tokens: c.Tokens, Bytes: c.Bytes, Tier: string(c.Tier), LastUse: c.UsedAt.UTC().Truncate(time.Millisecond),
			}
			entry.Owner = api.keys.nameOf(c.Tenant)
			if entry.Own = isOwn(c.Namespace, c.Tenant); entry.Own {
				entry.Title = c.Title
			}
			// A shared cache does not know who sent what.
			if entry.Own && !api.keys.shareOneCache {
				entry.Owner = tenant.PersonOf(r.Context()).Name
			}
			listed = append(listed, entry)
		}
	}
	slices.SortStableFunc(listed, func(a, b heldConversation) int { return b.LastUse.Compare(a.LastUse) })
	return reply.JSON(wire.Object{"conversations": listed})
}

func (api conversationsAPI) erase(reply *wire.Reply, r *http.Request) error {
	id, isOwn, isErased := mux.Vars(r)["id"], ownConversations(r), false
	erase := func(h *holdings) (err error) {
		if isErased, err = h.conversations.Erase(r.Context(), id, isOwn); err != nil && r.Context().Err() == nil {
			err = fault.New(fault.Internal, "the conversation is not wholly erased: %v", err)
		}
		return err
	}
	for m, h := range api.holdings.visibleTo(r) {
		own, err := h.conversations.Get(r.Context(), isOwn)
		if slices.ContainsFunc(own, func(c held.Conversation) bool { return c.HasID(id) }) {
			err = api.holdings.change(m, r, erase)
		}
		if err != nil {
			return err
		}
		if isErased {
			return reply.JSON(wire.Object{"id": id, "deleted": true})
		}
	}
	return notFound("you have no conversation %.100q: GET /cache/conversations lists yours", id)
}
