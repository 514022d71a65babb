package server

import (
	"fmt"
	"net/http"
	"sync/atomic"

	"simmer/server/internal/fault"
	"simmer/server/internal/inflight"
	"simmer/server/internal/tenant"
	"simmer/server/internal/wire"
)

const defaultMaxRequests = 1024

// admission counts the requests in flight, and their memory.
type admission struct {
	maxRequests int64
	budget      *inflight.Budget
	// requests are those that run or wait, and posts counts those that brought work and have ended.
	requests, posts atomic.Int64
}

// admit refuses a request for which there is no room, before its body is read. Unless it does, release must follow.
func (a *admission) admit(r *http.Request, reply *wire.Reply, queues bool) (_ *http.Request, release func(), err error) {
	if r.ContentLength > wire.MaxBodyBytes {
		return nil, nil, wire.ErrBodyTooLarge
	}
	person := tenant.PersonOf(r.Context())
	// This comes first, so that one person's excess takes no place in the queue.
	if queues && !person.Account.Begin(r.Context(), person.MaxRequests) {
		return nil, nil, &wire.Error{
			Status:  http.StatusTooManyRequests,
			Message: fmt.Sprintf("this key has reached its limit of requests at once, which is %d: try again when one has ended", person.MaxRequests),
		}
	}
	if queues && a.requests.Add(1) > a.maxRequests {
		a.requests.Add(-1)
		person.Account.End()
		return nil, nil, fault.Overloaded("the queue is full, with %d requests in flight (--max-requests)", a.maxRequests)
	}
	ctx, claim := a.budget.Open(r.Context())
	reply.BeforeSend = claim.HoldReply
	return r.WithContext(ctx), func() {
		reply.BeforeSend = nil
		claim.Close()
		if r.Method == http.MethodPost {
			a.posts.Add(1)
		}
		if queues {
			a.requests.Add(-1)
			person.Account.End()
		}
	}, nil
}

// Activity returns how many requests have brought work so far, and whether any is under way. Polls of status routes do not count.
func (s *Server) Activity() (ended int64, busy bool) {
	return s.admission.posts.Load(), s.admission.requests.Load() > 0
}
