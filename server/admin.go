package server

import (
	"net/http"

	"simmer/server/internal/tenant"
)

// guardAdmin keeps all but admins from changing the server.
func (*Server) guardAdmin(r *http.Request) error {
	if !tenant.PersonOf(r.Context()).IsAdmin {
		return forbidden("only an admin's key may do that")
	}
	return nil
}

// nameOf returns the name of the person whose tenant.Name that is, or "" if there is none.
func (*Server) nameOf(string) string { return "" }
