// Package page serves two pages: what the cache did for each request, and a chat.
package page

import (
	"net/http"

	"simmer/server/internal/archive"
	"simmer/server/internal/explain"
	"simmer/server/internal/tenant"
	"simmer/server/internal/wire"
	"simmer/slots"
)

// Requests returns the explanations of the caller's own requests, newest first.
func Requests(log *explain.Log, reply *wire.Reply, r *http.Request) error {
	return reply.JSON(log.Entries(archive.Owner{Tenant: tenant.Name(r.Context()), IsGuest: tenant.IsGuest(r.Context())}))
}

type tier struct {
	Name string `json:"name"`
	Unit string `json:"unit"`
	Used int64  `json:"used"`
	// Capacity is 0 for a tier that is off, and 2⁵⁰ or more for one without a limit.
	Capacity int64 `json:"capacity"`
}

// Tiers returns how full each tier is.
func Tiers(s slots.Stats, poolSize int, reply *wire.Reply) error {
	return reply.JSON([]tier{
		{"pool", "tokens", int64(s.PoolTokens), int64(poolSize)},
		{"ram", "bytes", s.RAMBytes, s.RAMBudget},
		{"disk", "bytes", s.DiskBytes, s.DiskBudget},
	})
}
