package server

import (
	"simmer/llama"
	"simmer/server/internal/infer"
	"simmer/slots"
)

// overview stands for the server as a whole: it has the explanations, and the sum of the schedulers' figures.
func (s *Server) overview(c *catalog) *infer.Backend {
	return &infer.Backend{Explanations: &s.explanations, Scheduler: totals{models: c.all()}}
}

// totals adds up the schedulers of some models. It has figures, and runs nothing.
type totals struct {
	infer.Scheduler
	models []*served
}

func (t totals) Shape() (sum llama.Shape) {
	for _, m := range t.models {
		if b := m.current(); b != nil {
			sum.PoolSize += b.Scheduler.Shape().PoolSize
		}
	}
	return sum
}

func (t totals) Stats() (sum slots.Stats) {
	for _, m := range t.models {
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
	return addCounters(m.backend.Stats(), m.past)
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
	sum.Drafted += s.Drafted
	sum.Accepted += s.Accepted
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
	sum.Pauses += s.Pauses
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
