package archive

import (
	"sync/atomic"
	"time"
)

// findTime is the longest that a request waits for a record, and listTime the longest that work in the background waits for a shelf.
const findTime, listTime = 2 * time.Second, 20 * time.Second

// readers keeps reads from piling up behind a disk that hangs.
type readers struct{ overdue atomic.Int64 }

func within[Result any](r *readers, limit time.Duration, read func() Result) (result Result, err error) {
	if r.overdue.Load() > 0 {
		return result, errSlow
	}
	done := make(chan Result, 1)
	go func() { done <- read() }()
	select {
	case result = <-done:
		return result, nil
	case <-time.After(limit):
		r.overdue.Add(1)
		go func() {
			<-done
			r.overdue.Add(-1)
		}()
		return result, errSlow
	}
}

// Found is a record that was read.
type Found[Content any] struct {
	Namespace string
	IsGuest   bool
	Tokens    []int32
	Content   Content
}

// Find returns the record of the first key that has one, or nil. It fails only if the disk is slow.
func Find[Content any](a *Archive, kind Kind, tenant string, keys ...string) (*Found[Content], error) {
	if a == nil || len(keys) == 0 {
		return nil, nil
	}
	return within(&a.readers, findTime, func() *Found[Content] {
		for _, key := range keys {
			if h, b, ok := decode[Content](a.path(kind, tenant, key)); ok {
				return &Found[Content]{h.Namespace, h.IsGuest, b.Tokens, b.Content}
			}
		}
		return nil
	})
}

// List returns a tenant's records of a kind, oldest first. It is not for a reply to wait for.
func List[Content any](a *Archive, kind Kind, tenant string) ([]Found[Content], error) {
	if a == nil {
		return nil, nil
	}
	return within(&a.readers, listTime, func() (found []Found[Content]) {
		files, _ := filesOn(a.folder.shelf(kind, tenant)) // what cannot be read is not remembered
		for _, f := range files {
			if f.isUnfinished {
				continue
			}
			if h, b, ok := decode[Content](f.path); ok {
				found = append(found, Found[Content]{h.Namespace, h.IsGuest, b.Tokens, b.Content})
			}
		}
		return found
	})
}
