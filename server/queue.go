package server

import (
	"net/http"

	"simmer/server/internal/roster"
	"simmer/server/internal/tenant"
	"simmer/server/internal/wire"
)

type modelQueue struct {
	Name    string        `json:"name"`
	Status  roster.Status `json:"status"`
	Slots   int           `json:"slots"`
	Running int           `json:"running"`
	// Waiting counts the requests that wait for a slot, and those that wait for the model.
	Waiting int `json:"waiting"`
}

// serveQueue returns each model's status and its requests in flight.
func serveQueue(c *catalog, reply *wire.Reply, r *http.Request) error {
	var queues []modelQueue
	for _, m := range c.models {
		listing, shown := m.entry(c.roster.Status(&m.turns))
		if !shown || !tenant.PersonOf(r.Context()).MayUse(listing.Names) {
			continue
		}
		stats := m.stats()
		queue := modelQueue{
			Name: listing.Names[0], Status: roster.Status(listing.Status.Value),
			Slots: len(stats.Slots), Waiting: stats.Waiting + c.roster.Waiting(&m.turns),
		}
		for _, slot := range stats.Slots {
			queue.Running += min(slot.Request, 1)
		}
		queues = append(queues, queue)
	}
	return reply.JSON(wire.Object{"models": queues})
}
