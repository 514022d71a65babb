package server

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"

	"github.com/gorilla/mux"
	"github.com/tidwall/gjson"

	"simmer/server/internal/fault"
	"simmer/server/internal/inflight"
	"simmer/server/internal/pins"
	"simmer/server/internal/tenant"
	"simmer/server/internal/wire"
)

// pinsAPI lists, adds and removes pins.
type pinsAPI struct{ holdings *allHoldings }

func (api pinsAPI) routes(g guards) []route {
	return []route{
		{method: "GET", paths: []string{"/cache/pins"}, handle: api.list, errors: wire.LlamaError},
		{method: "POST", paths: []string{"/cache/pins"}, serve: addPin, errors: wire.LlamaError, guard: g.pins},
		{method: "DELETE", paths: []string{"/cache/pins/{name}"}, handle: api.remove, errors: wire.LlamaError, guard: g.pins},
	}
}

// seesEveryone is true of those who may see the others' counts.
func seesEveryone(r *http.Request) bool {
	return tenant.PersonOf(r.Context()).IsAdmin && !tenant.IsGuest(r.Context())
}

func (api pinsAPI) list(reply *wire.Reply, r *http.Request) error {
	own, isGuest := tenant.Namespace(r.Context(), r.URL.Query().Get("cache_salt")), tenant.IsGuest(r.Context())
	picks := func(audience string) bool { return seesEveryone(r) || audience == own || audience == "" && !isGuest }
	listed, budget, used := []pins.Listing{}, int64(0), int64(0)
	for _, h := range api.holdings.visibleTo(r) {
		listed, budget = append(listed, h.pins.List(picks)...), min(budget+h.pins.Budget(), 1<<60)
	}
	for _, pin := range listed {
		used += pin.Bytes
	}
	return reply.JSON(wire.Object{"budget_bytes": budget, "used_bytes": used, "pins": listed})
}

var pinName = regexp.MustCompile(`^[\pL\pN][\pL\pN._-]{0,63}$`)

func addPin(b *backend, reply *wire.Reply, r *http.Request) error {
	name := r.URL.Query().Get("name")
	if !pinName.MatchString(name) {
		return fault.Invalid("a pin needs a name of up to 64 letters, digits, dots and dashes, as in /cache/pins?name=team")
	}
	isShared, err := strconv.ParseBool(r.URL.Query().Get("shared"))
	if !r.URL.Query().Has("shared") {
		isShared = true
	} else if err != nil {
		return fault.Invalid("shared must be true or false")
	}
	body, err := wire.ReadBody(r)
	if err != nil {
		return err
	}
	salt := gjson.GetBytes(body, "cache_salt").Str
	definition, err := pins.Define(name, "", body)
	if err != nil {
		return cannotPin(name, err)
	}
	if !isShared {
		definition.Audience = tenant.Namespace(r.Context(), salt)
	}
	inflight.Of(r.Context()).EndWork()
	listing, err := b.holdings.pins.Add(r.Context(), definition)
	if err != nil {
		return cannotPin(name, err)
	}
	return reply.JSON(listing)
}

func cannotPin(name string, cause error) error {
	described := *wire.AsError(cause)
	described.Message = fmt.Sprintf("cannot pin %s: %s", name, described.Message)
	return &described
}

func (api pinsAPI) remove(reply *wire.Reply, r *http.Request) error {
	name, isFound := mux.Vars(r)["name"], false
	for m, h := range api.holdings.visibleTo(r) {
		if !h.pins.Has(name) {
			continue
		}
		if err := api.holdings.change(m, r, func(h *holdings) error { return h.pins.Remove(r.Context(), name) }); err != nil {
			return err
		}
		isFound = true
	}
	if !isFound {
		return notFound("there is no pin named %.100q: GET /cache/pins lists them", name)
	}
	return reply.JSON(wire.Object{"name": name, "deleted": true})
}
