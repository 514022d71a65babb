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
	// Identify names the part of a conversation that a path is in. It must not keep the tokens. If only the first
	// so many of them decide that, it says how many, and may then not be asked about other paths that begin with those.
	Identify func(namespace string, tokens []llama.Token) (part string, decidedBy int)
	// Join follows all calls of Identify, and returns the ID of each part's conversation.
	Join func() map[string]string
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
	t := tally{byID: map[string]*Held{}, counted: map[countedRun]bool{}}
	paths := survey.identify(s.cache.Branches(picks), pooled)
	ids := survey.Join()
	for _, path := range paths {
		t.add(ids[path.part], path)
	}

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

// heldPath is a branch of the cache, or else a sequence of the pool.
type heldPath struct {
	part, namespace string
	tokens          int
	branch          *cache.Branch
	usedAt          time.Time
	// isPassed means that another path goes on from the sequence, as from one that stands for a checkpoint. It is then no conversation of its own.
	isPassed bool
}

func leadsTo(a, b prefix.Key) bool {
	n := len(a.Tokens)
	// Paths under one system prompt differ sooner at the end.
	return n < len(b.Tokens) && (n == 0 || a.Tokens[n-1] == b.Tokens[n-1]) && a.Namespace == b.Namespace && prefix.Common(a.Tokens, b.Tokens) == n
}

// identify returns the branches, the sequences that are not passed, and those that are, in that order.
func (s Survey) identify(branches []cache.Branch, pooled []plan.Pooled) (paths []heldPath) {
	isPassed := make([]bool, len(pooled))
	// Each turn of an agent leaves a branch, and reading them all from position 0 would take seconds.
	decided := map[*cache.Run]string{}
	var tokens []llama.Token
	for i, branch := range branches {
		known := branch.Last
		for known != nil && decided[known] == "" {
			known = known.Parent
		}
		var part string
		var decidedBy int
		if known != nil {
			part, decidedBy = decided[known], known.Start+1
		} else {
			tokens = branch.Path(tokens)
			stored := prefix.Key{Namespace: branch.Namespace, Tokens: tokens}
			whole := stored
			for i, p := range pooled {
				if isPassed[i] = isPassed[i] || leadsTo(p.Key, stored); leadsTo(whole, p.Key) {
					whole = p.Key
				}
			}
			part, decidedBy = s.Identify(prefix.RequestNamespace(whole.Namespace), whole.Tokens)
		}
		for run := branch.Last; decidedBy > 0 && run != nil && run.Start >= decidedBy; run = run.Parent {
			decided[run] = part
		}
		paths = append(paths, heldPath{part: part, namespace: branch.Namespace, tokens: branch.End(), branch: &branches[i], usedAt: branch.UsedAt})
	}
	var passed []heldPath
	for i, p := range pooled {
		path := heldPath{namespace: p.Namespace, tokens: len(p.Tokens), usedAt: p.UsedAt}
		path.part, _ = s.Identify(prefix.RequestNamespace(p.Namespace), p.Tokens)
		path.isPassed = isPassed[i] || slices.ContainsFunc(pooled, func(other plan.Pooled) bool { return leadsTo(p.Key, other.Key) })
		if path.isPassed {
			passed = append(passed, path)
		} else {
			paths = append(paths, path)
		}
	}
	return append(paths, passed...)
}

// tally gathers paths into conversations.
type tally struct {
	byID    map[string]*Held
	counted map[countedRun]bool
}

type countedRun struct {
	*cache.Run
	in *Held
}

// add takes paths in the order of identify.
func (t tally) add(id string, path heldPath) {
	held := t.byID[id]
	if held == nil {
		if path.isPassed {
			return
		}
		held = &Held{ID: id, Namespace: prefix.RequestNamespace(path.namespace)}
		t.byID[id] = held
	}
	held.Tokens = max(held.Tokens, path.tokens)
	isLatest := !path.usedAt.Before(held.UsedAt)
	if isLatest {
		held.UsedAt = path.usedAt
	}
	if path.branch == nil {
		held.Tier = TierPool
		return
	}
	for run := path.branch.Last; run != nil && !t.counted[countedRun{run, held}]; run = run.Parent {
		t.counted[countedRun{run, held}] = true
		held.Bytes += run.Bytes
	}
	if isLatest {
		held.Tier, held.File = TierRAM, path.branch.File
		if path.branch.Last.NeedsDisk {
			held.Tier = TierDisk
		}
	}
}
