package explain

import (
	"errors"
	"fmt"
	"slices"

	"simmer/server/internal/archive"
)

// Forget drops the requests of a namespace whose tokens erased accepts, so that no later explanation quotes them, and takes
// all their text out of the archive. An entry does not say whose text its excerpts are, so all of the tenant's lose theirs.
func (l *Log) Forget(tenant, namespace string, erased func(tokens []int32) bool) (err error) {
	if l.OnForget != nil {
		err = l.OnForget(tenant, namespace, erased)
	}
	<-l.inTurn(func() {
		// Titles are kept by what remains, so that must be known.
		if _, isGuest := l.counts.Get(archive.GuestShare, tenant); !isGuest {
			l.lastID(archive.Owner{Tenant: tenant})
		}
		removed, titles := l.memory.forget(tenant, namespace, erased)
		isForgotten := func(tokens []int32) bool {
			return erased(tokens) || slices.ContainsFunc(removed, func(o *outline) bool { return slices.Equal(o.cachedAs(), tokens) })
		}
		redact := redaction{namespace, titles}
		l.redactEntries(tenant, redact)
		_, eraseErr := l.archive.Erase(tenant, namespace, isForgotten, archive.Prompts, archive.Stabilized, archive.Dates)
		err = errors.Join(err, eraseErr,
			archive.Redact(l.archive, archive.Entries, tenant, func(namespace string, s *storedEntry) bool { return redact.apply(namespace, &s.Entry) }),
		)
	})
	if err != nil {
		return fmt.Errorf("the history: %w", err)
	}
	return nil
}

// redaction takes out of an entry what may be an erased conversation's.
type redaction struct {
	namespace string
	// titles are those of the namespace's conversations that remain.
	titles map[string]bool
}

func (r redaction) apply(namespace string, e *Entry) (changed bool) {
	if d := e.Divergence; d != nil && d.Shared+d.Before+d.After != "" {
		e.Divergence, changed = d.withoutText(), true
	}
	if namespace == r.namespace && e.Title != "" && !r.titles[e.Title] {
		e.Title, changed = "", true
	}
	return changed
}

func (l *Log) redactEntries(tenant string, redact redaction) {
	for _, share := range archive.SharesOf(tenant) {
		// All are put back, which keeps their order.
		for _, e := range l.entries.Values(share) {
			if e.Owner.Tenant == tenant {
				redact.apply(e.Owner.Namespace, &e)
			}
			l.entries.Put(share, e.key, e)
		}
	}
}
