package server

import (
	"net/http"
	"slices"
	"strings"

	"simmer/server/internal/native"
	"simmer/server/internal/tenant"
)

// permitModel refuses a model that the request's person may not use.
func permitModel(m *served, r *http.Request) error {
	person, names := tenant.PersonOf(r.Context()), m.listing().Names
	if !person.MayUse(names) {
		return forbidden("this key may not use the model %s, only %s", names[0], strings.Join(person.Models, ", "))
	}
	return nil
}

// permittedModels leaves out those that the request's person may not use.
func permittedModels(r *http.Request, listings ...native.Listing) []native.Listing {
	person := tenant.PersonOf(r.Context())
	return slices.DeleteFunc(listings, func(l native.Listing) bool { return !person.MayUse(l.Names) })
}
