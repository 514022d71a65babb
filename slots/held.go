package slots

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"simmer/llama"
	"simmer/slots/internal/cache"
	"simmer/slots/internal/plan"
	"simmer/slots/internal/prefix"
)

// Held is what the pool, RAM and the folder have of one conversation, under any adapters.
type Held struct {
	ID string
	// Namespace and Tenant are those of its requests. If the tenant is not known, it is the namespace.
	Namespace, Tenant string
	// Tokens is the length of its longest branch. Bytes counts all of its branches, with what they share with others.
	Tokens int
	Bytes  int64
	// Tier is where its latest branch would come from, and File is the end of that on disk, if it is there.
	Tier   Tier
	File   string
	UsedAt time.Time
}

// Survey says which conversations to list.
type Survey struct {
	// Picks must not block.
	Picks func(namespace, tenant string) bool
	// Identify names the conversation that a path is in. It must not keep the tokens.
	Identify func(namespace string, tokens []llama.Token) (id string)
}

// Held lists conversations, the latest first. After Close, they are those in the folder.
func (s *Scheduler) Held(ctx context.Context, survey Survey) ([]Held, error) {
	picks := func(namespace string) bool {
		return !prefix.IsPin(namespace) && survey.Picks(prefix.RequestNamespace(namespace), s.cache.Owners.Of(namespace).Tenant)
	}
	var pooled []plan.Pooled
	switch err := s.inLoop(ctx, func(l *loop) { pooled = l.world.Pooled(picks, time.Now()) }); {
	case err == nil:
		s.cache.Refresh()
	case errors.Is(err, ErrClosed):
		pooled = nil
	default:
		return nil, err
	}
	t := tally{Survey: survey, byID: map[string]*Held{}, counted: map[countedRun]bool{}}
	t.add(s.cache.Branches(picks), pooled)

	var all []Held
	for _, held := range t.byID {
		held.Tenant = s.cache.Owners.Of(held.Namespace).Tenant
		if held.Bytes == 0 && held.Tier == TierPool {
			held.Bytes = s.shape.PoolBytes / int64(s.shape.PoolSize) * int64(held.Tokens)
		}
		all = append(all, *held)
	}
	slices.SortFunc(all, func(a, b Held) int { return cmp.Or(b.UsedAt.Compare(a.UsedAt), cmp.Compare(a.ID, b.ID)) })
	return all, nil
}

// tally gathers paths into conversations.
type tally struct {
	Survey
	byID    map[string]*Held
	counted map[countedRun]bool
}

type countedRun struct {
	*cache.Run
	in *Held
}

func (t tally) add(branches []cache.Branch, pooled []plan.Pooled) {
	leadsTo := func(a, b prefix.Key) bool {
		return a.Namespace == b.Namespace && len(a.Tokens) < len(b.Tokens) && prefix.Common(a.Tokens, b.Tokens) == len(a.Tokens)
	}
	// A sequence that another path goes on from, such as one that stands for a checkpoint, is no conversation of its own.
	isPart := make([]bool, len(pooled))
	var path []llama.Token
	for _, branch := range branches {
		path = branch.Path(path)
		stored := prefix.Key{Namespace: branch.Namespace, Tokens: path}
		whole := stored
		for i, p := range pooled {
			if isPart[i] = isPart[i] || leadsTo(p.Key, stored); leadsTo(whole, p.Key) {
				whole = p.Key
			}
		}
		t.addBranch(t.conversation(whole), branch)
	}
	for i, p := range pooled {
		isPart[i] = isPart[i] || slices.ContainsFunc(pooled, func(other plan.Pooled) bool { return leadsTo(p.Key, other.Key) })
		held := t.byID[t.Identify(prefix.RequestNamespace(p.Namespace), p.Tokens)]
		if !isPart[i] {
			held = t.conversation(p.Key)
		}
		if held == nil {
			continue
		}
		if held.Tier = TierPool; p.UsedAt.After(held.UsedAt) {
			held.UsedAt = p.UsedAt
		}
	}
}

func (t tally) conversation(path prefix.Key) *Held {
	namespace := prefix.RequestNamespace(path.Namespace)
	id := t.Identify(namespace, path.Tokens)
	if t.byID[id] == nil {
		t.byID[id] = &Held{ID: id, Namespace: namespace}
	}
	held := t.byID[id]
	held.Tokens = max(held.Tokens, len(path.Tokens))
	return held
}

func (t tally) addBranch(held *Held, branch cache.Branch) {
	tier := TierRAM
	for run := branch.Last; run != nil; run = run.Parent {
		if !run.InRAM && run.Bytes > 0 {
			tier = TierDisk
		}
		if key := (countedRun{run, held}); !t.counted[key] {
			t.counted[key] = true
			held.Bytes += run.Bytes
		}
	}
	if !branch.UsedAt.Before(held.UsedAt) {
		held.Tier, held.File, held.UsedAt = tier, branch.File, branch.UsedAt
	}
}
