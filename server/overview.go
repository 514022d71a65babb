package server

import (
	"net/http"

	"simmer/server/internal/page"
	"simmer/server/internal/wire"
	"simmer/slots"
)

func (s *Server) serveExplanations(reply *wire.Reply, r *http.Request) error {
	return page.Requests(s.explanations, reply, r)
}

func (s *Server) serveTiers(reply *wire.Reply, _ *http.Request) error {
	models, poolSize := s.catalog.Load().all(), 0
	for _, m := range models {
		if b := m.current(); b != nil {
			poolSize += b.model.Shape.PoolSize
		}
	}
	return page.Tiers(totals(models).stats(), poolSize, reply)
}

// totals adds up the figures of some models.
type totals []*served

func (t totals) stats() (sum slots.Stats) {
	for _, m := range t {
		s := m.stats()
		sum = addCounters(sum, s)
		sum.Slots = append(sum.Slots, s.Slots...)
		sum.Waiting += s.Waiting
		sum.IdleWork += s.IdleWork
		sum.Unsaved += s.Unsaved
		sum.PoolTokens += s.PoolTokens
		sum.RAMBytes += s.RAMBytes
		sum.RAMBudget = min(sum.RAMBudget+s.RAMBudget, 1<<60)
		// The models share one folder.
		sum.DiskBytes, sum.DiskBudget = max(sum.DiskBytes, s.DiskBytes), max(sum.DiskBudget, s.DiskBudget)
	}
	return sum
}

func (m *served) stats() slots.Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.backend == nil {
		return m.past
	}
	return addCounters(m.backend.stats(), m.past)
}

// retire returns what remains of a scheduler's figures when its model leaves memory.
func retire(s slots.Stats) slots.Stats {
	return addCounters(slots.Stats{DiskBytes: s.DiskBytes, DiskBudget: s.DiskBudget}, s)
}

// addCounters adds the figures that only grow.
func addCounters(sum, s slots.Stats) slots.Stats {
	sum.PromptTokens += s.PromptTokens
	sum.IdleTokens += s.IdleTokens
	sum.GeneratedTokens += s.GeneratedTokens
	for source, drafts := range s.BySource {
		sum.AddDrafts(slots.DraftSource(source), drafts)
	}
	sum.FirstTokens += s.FirstTokens
	sum.Drafts += s.Drafts
	for position, accepted := range s.AcceptedAt {
		sum.AcceptedAt[position] += accepted
	}
	sum.FromPool += s.FromPool
	sum.FromRAM += s.FromRAM
	sum.FromDisk += s.FromDisk
	sum.FromRemote += s.FromRemote
	sum.UploadedBytes += s.UploadedBytes
	sum.FetchedBytes += s.FetchedBytes
	sum.RemoteErrors += s.RemoteErrors
	sum.Preemptions += s.Preemptions
	sum.PromptTime += s.PromptTime
	sum.GenerateTime += s.GenerateTime
	sum.Batches += s.Batches
	sum.BatchSlots += s.BatchSlots
	sum.PoolEvictions += s.PoolEvictions
	sum.RAMEvictions += s.RAMEvictions
	sum.DiskEvictions += s.DiskEvictions
	sum.LongestSequence = max(sum.LongestSequence, s.LongestSequence)
	return sum
}
