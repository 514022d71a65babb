package server

import (
	"net/http"
	"slices"
	"strings"

	"simmer/server/internal/native"
	"simmer/server/internal/tenant"
)

// guardAdmin keeps all but admins from changing the server. Without keys, everyone is one but guests.
func (s *Server) guardAdmin(r *http.Request) error {
	switch {
	case tenant.PersonOf(r.Context()).IsAdmin:
		return nil
	case s.options.HasKeys():
		return forbidden("only an admin's key may do that")
	}
	if err := s.guardName(r, "the server is managed"); err != nil {
		return err
	}
	return errForeignPage
}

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
