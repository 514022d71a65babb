// Package archive keeps copies in the cache folder of what clients rely on and the server holds in memory, so that it
// outlasts a restart.
//
//   - A record is a file that is whole in itself. There is no index or log in which removed text could linger, and
//     servers that share the folder need no lock.
//   - One goroutine makes all changes, in the order of the calls. So nothing that was queued is written after its removal.
//   - Every wait for the disk has a limit.
package archive

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
)

// Kind is a sort of record. Each has a budget of its own.
type Kind string

// Entries explain requests, and Prompts are what the next ones are compared with. Stabilized is what --stabilize has
// learned, and Dates are those that templates have shown to conversations.
const (
	Entries    Kind = "entries"
	Prompts    Kind = "prompts"
	Responses  Kind = "responses"
	Stabilized Kind = "stabilized"
	Dates      Kind = "dates"
)

// Owner says whose a record is.
type Owner struct {
	Tenant, Namespace string
	IsGuest           bool
	// ModelHash returns the hash of the model's files, or "" until it is known. It is nil if nothing is to be written.
	ModelHash func() string
}

// GuestShare is the share of all guests together, since a web site can make up any number of them.
const GuestShare = "guests"

// Share names the part of a bounded store that the owner's records count against.
func (o Owner) Share() string {
	if o.IsGuest {
		return GuestShare
	}
	return o.Tenant
}

// SharesOf returns those that a tenant may be in, if it is not known whether it is a guest.
func SharesOf(tenant string) []string { return []string{tenant, GuestShare} }

// Record is something to keep.
type Record struct {
	Kind Kind
	// Key is unique among a tenant's records of the kind. Only its hash is stored.
	Key string
	// Follows is the key of a record whose text this one repeats, if any. That one is evicted early, and erased with this one.
	Follows string
	// Tokens are the prompt by which an erase knows the record's conversation.
	Tokens []int32
	// Content is marshalled later, on another goroutine, so it must not change. Bytes is the memory that it keeps alive.
	Content any
	Bytes   int
}

// Archive is the history in one cache folder. It is safe for concurrent use. A nil one keeps nothing.
type Archive struct {
	folder  folder
	budgets map[Kind]int64
	writer  writer
	readers readers
	// room is how much of each kind may be written before the folder is looked at again. It belongs to the writer.
	room map[Kind]int64
}

// Open returns nil if cacheDir is empty. diskBytes is the disk tier's budget. It creates nothing until there is a record.
func Open(cacheDir string, diskBytes int64, log *slog.Logger) *Archive {
	if cacheDir == "" {
		return nil
	}
	return &Archive{folder: folderIn(cacheDir), budgets: budgetsBeside(diskBytes), writer: writer{log: log}, room: map[Kind]int64{}}
}

func nameOf(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

func (a *Archive) path(kind Kind, tenant, key string) string {
	return filepath.Join(a.folder.shelf(kind, tenant), nameOf(key))
}

// Put queues a record, and returns at once.
func (a *Archive) Put(owner Owner, r Record) {
	if a == nil || owner.ModelHash == nil {
		return
	}
	a.writer.offer(r.Bytes+4*len(r.Tokens), func() error {
		h := header{Namespace: owner.Namespace, Model: owner.ModelHash(), IsGuest: owner.IsGuest}
		if r.Follows != "" {
			h.Follows = nameOf(r.Follows)
		}
		data, err := encode(h, body[any]{r.Tokens, r.Content})
		if err == nil {
			err = a.makeRoom(r.Kind, charge(int64(len(data))))
		}
		if err == nil {
			err = write(a.path(r.Kind, owner.Tenant, r.Key), data, time.Now())
		}
		if err == nil && r.Follows != "" {
			// Or one long conversation would push out the last turns of its owner's others.
			longAgo := time.Now().AddDate(-1, 0, 0)
			_ = os.Chtimes(a.path(r.Kind, owner.Tenant, r.Follows), longAgo, longAgo)
		}
		return err
	})
}

// Discard queues the removal of a record that is of no more use.
func (a *Archive) Discard(kind Kind, tenant, key string) {
	if a != nil {
		a.writer.offer(0, file{path: a.path(kind, tenant, key)}.remove)
	}
}

// Remove returns once a record is gone, and reports whether there was one.
func (a *Archive) Remove(kind Kind, tenant, key string) (found bool, err error) {
	if a == nil {
		return false, nil
	}
	f := file{path: a.path(kind, tenant, key)}
	var existed atomic.Bool
	err = a.writer.await(func() error {
		_, err := f.header()
		existed.Store(err == nil)
		return f.remove()
	})
	return existed.Load(), err
}

// Flush waits until all that is queued is in the folder, or ctx ends.
func (a *Archive) Flush(ctx context.Context) error {
	if a == nil {
		return nil
	}
	return a.writer.flush(ctx)
}

// Settle is Flush for a reply, which waits only as long as a sound disk takes. Within that time it also waits for
// the records that others have yet to put, and will have once queued is closed.
func (a *Archive) Settle(ctx context.Context, queued <-chan struct{}) {
	ctx, cancel := context.WithTimeout(ctx, settleTime)
	defer cancel()
	select {
	case <-queued:
	case <-ctx.Done():
	}
	_ = a.Flush(ctx) // the writer goes on
}
