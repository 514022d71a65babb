package plan

import (
	"slices"
	"time"
)

// Tier is where cached state came from.
type Tier string

// The tiers, fastest first.
const (
	TierPool   Tier = "pool"
	TierRAM    Tier = "ram"
	TierDisk   Tier = "disk"
	TierRemote Tier = "remote"
)

// Result says how a request went.
type Result struct {
	Slot int
	// Cached counts the tokens of the prompt that were not prefilled, and Tier is the slowest that they came from.
	Cached int
	Tier   Tier
	// Stored is how many tokens had their blocks at hand. Beyond Cached, they lacked a checkpoint.
	Stored int
	// Tokens are those that the slot held at the end. So many of them are Computed for later requests.
	Tokens   []Token
	Computed int
	// The answer is approximate if the prompt used Moved chunks, or was laid over a cached one. Patched is then
	// how many tokens were computed for this request alone, and Base is the prompt with the old text, which is cached in its place.
	Moved   bool
	Patched int
	Base    []Token
	DraftCounts
	// Truncated means that the context was full, so that generation stopped or shifted.
	Truncated bool
	// QueueTime runs until admission, PromptTime from there to the first token, and GenerateTime to the last.
	QueueTime    time.Duration
	PromptTime   time.Duration
	GenerateTime time.Duration
}

func slower(a, b Tier) Tier {
	order := []Tier{TierPool, TierRAM, TierDisk, TierRemote}
	return order[max(slices.Index(order, a), slices.Index(order, b))]
}

// Counters only grow.
type Counters struct {
	// PromptTokens were prefilled while a request waited, and IdleTokens ahead of one.
	PromptTokens    int
	IdleTokens      int
	GeneratedTokens int
	// FirstTokens are among GeneratedTokens, but their time is the prompts'.
	FirstTokens int
	DraftCounts
	// Drafts counts the drafts that were verified, and AcceptedAt those that were right at each of their first positions.
	Drafts     int
	AcceptedAt [32]int
	// These count the cached tokens of prompts, by the slowest tier that each prompt needed.
	FromPool, FromRAM, FromDisk, FromRemote int
	// ImportedBytes came into the pool from the cache.
	ImportedBytes int64
	// Preemptions counts the requests that had to make way and resume later, and PoolEvictions the idle conversations.
	Preemptions, PoolEvictions int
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

func (c *Counters) countDraft(reply Reply) {
	c.AddDrafts(reply.Source, reply.DraftCount)
	c.Drafts += min(reply.Drafted, 1)
	for position := range min(reply.Accepted, len(c.AcceptedAt)) {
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

// Stats is the world at one moment.
type Stats struct {
	Counters
	Slots   []SlotStats
	Waiting int
	// IdleWork counts the prompts that are waiting for, or having, their idle-time prefill.
	IdleWork int
	// Unsaved counts the idle sequences that the cache has yet to be offered.
	Unsaved int
	// PoolTokens counts the cells in use, shared ones once.
	PoolTokens int
	// SecondsPerToken is the measured cost of prefill, or 0 before the first.
	SecondsPerToken float64
}

// Describe fills stats in, and reuses its memory.
func (w *World) Describe(stats *Stats) {
	*stats = Stats{
		Counters: w.counters, Slots: stats.Slots[:0], Waiting: len(w.waiting), IdleWork: len(w.idleWork) + len(w.running) - w.requestsRunning(),
		PoolTokens: w.sequences.cells(), SecondsPerToken: w.costs.prefill.of(1),
	}
	for _, s := range w.sequences {
		if s.job == nil && s.unsaved {
			stats.Unsaved++
		}
	}
	for i, slot := range w.slots {
		described := SlotStats{Note: slot.note}
		if s := slot.sequence; s != nil && s.slot == i {
			described.Tokens = len(s.tokens)
		}
		if slot.job != nil {
			described.Request, described.Generated = slot.job.ID, slot.job.Generated
		}
		stats.Slots = append(stats.Slots, described)
	}
}
