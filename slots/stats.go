package slots

import (
	"slices"
	"time"
)

// Counters only grow.
type Counters struct {
	// PromptTokens were prefilled while a request waited, and IdleTokens ahead of one.
	PromptTokens    int
	IdleTokens      int
	GeneratedTokens int
	// FirstTokens are among GeneratedTokens, but their time is the prompts'.
	FirstTokens int
	// Drafted and Accepted add up those of the requests' results.
	Drafted, Accepted int
	// Drafts counts the drafts that were verified, and AcceptedAt those that were right at each of their first positions.
	Drafts     int
	AcceptedAt [32]int
	// These count the cached tokens of prompts, by the slowest tier that each prompt needed.
	FromPool, FromRAM, FromDisk, FromRemote int
	// Pauses counts the requests that had to leave a full pool and resume later.
	Pauses int
	// PromptTime and GenerateTime add up those of the requests' results.
	PromptTime, GenerateTime time.Duration
	// BatchSlots adds up the slots in each of the Batches.
	Batches, BatchSlots int
	LongestSequence     int
}

func (c *Counters) countCached(tier Tier, tokens int) {
	switch tier {
	case TierPool:
		c.FromPool += tokens
	case TierRAM:
		c.FromRAM += tokens
	case TierDisk:
		c.FromDisk += tokens
	case TierRemote:
		c.FromRemote += tokens
	}
}

func (c *Counters) countDraft(drafted, accepted int) {
	c.Drafted += drafted
	c.Accepted += accepted
	c.Drafts += min(drafted, 1)
	for position := range min(accepted, len(c.AcceptedAt)) {
		c.AcceptedAt[position]++
	}
}

// SlotStats describes a slot.
type SlotStats struct {
	// Request numbers the request that is running in the slot, from 1. It is 0 if none is.
	Request   int
	Tokens    int
	Generated int
	// Note is that of the slot's latest request.
	Note any
}

// Stats is the scheduler at one moment.
type Stats struct {
	Counters
	Slots   []SlotStats
	Waiting int
	// IdleWork counts the prompts that are waiting for, or having, their idle-time prefill.
	IdleWork int
	// Unsaved counts the slots and items that have yet to reach the lowest tier.
	Unsaved             int
	RAMBytes, DiskBytes int64
	// DiskBudget is 0 if the folder could not be opened.
	RAMBudget, DiskBudget int64
	// PoolTokens counts the cells in use, shared ones once.
	PoolTokens int
	// These count the idle slots and the items that had to make room.
	PoolEvictions, RAMEvictions, DiskEvictions int
	// These count the state that went to and came from the remote store, and the times that it failed.
	UploadedBytes, FetchedBytes int64
	RemoteErrors                int
	// SecondsPerToken is the measured cost of prefill, or 0 before the first.
	SecondsPerToken float64
}

// Stats returns the state after the latest batch.
func (s *Scheduler) Stats() Stats {
	s.mu.Lock()
	stats := s.snapshot
	stats.Slots = slices.Clone(stats.Slots)
	for _, j := range s.arrived {
		stats.countWaiting(j)
	}
	s.mu.Unlock()
	usage := s.cache.Usage()
	stats.RAMBytes, stats.DiskBytes, stats.Unsaved = usage.RAMBytes, usage.DiskBytes, stats.Unsaved+usage.Unwritten
	stats.RAMBudget, stats.DiskBudget, stats.RAMEvictions, stats.DiskEvictions = s.options.RAMBytes, usage.DiskBudget, usage.RAMEvictions, usage.DiskEvictions
	stats.UploadedBytes, stats.FetchedBytes, stats.RemoteErrors = usage.UploadedBytes, usage.FetchedBytes, usage.RemoteErrors
	return stats
}

func (s *Stats) countWaiting(j *job) {
	if j.isBackground() {
		s.IdleWork++
	} else {
		s.Waiting++
	}
}

func (s *Scheduler) publish() {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := Stats{Counters: s.counters, Slots: s.snapshot.Slots[:0], Waiting: len(s.queue), IdleWork: len(s.background)}
	stats.PoolEvictions, stats.SecondsPerToken = s.evictions, s.rates.prefill.secondsPerUnit()
	stats.PoolTokens = s.pool.cells()
	for _, slot := range s.pool {
		described := SlotStats{Tokens: len(slot.tokens), Note: slot.note}
		switch j := slot.job; {
		case j == nil && slot.unsaved:
			stats.Unsaved++
		case j == nil:
		case j.isBackground():
			stats.IdleWork++
		default:
			described.Request, described.Generated = j.id, j.generated
		}
		stats.Slots = append(stats.Slots, described)
	}
	s.snapshot = stats
}
