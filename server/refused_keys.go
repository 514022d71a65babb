package server

import (
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	refusalWindow     = time.Minute
	refusalsPerWindow = 10
)

// refusedKey is what the log says of one. It has nothing that the client wrote, since a wrong key is often nearly right.
type refusedKey struct{ from, cause string }

// refusedKeys logs each kind of refusal once in a window, and only a few kinds, so that no client can flood the log.
type refusedKeys struct {
	mu          sync.Mutex
	windowStart time.Time
	logged      []refusedKey
	// unlogged counts the refusals since the last line, and total all of them.
	unlogged, total int
}

func (k *refusedKeys) add(refused refusedKey, now time.Time, log *slog.Logger) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.total++
	if now.Sub(k.windowStart) >= refusalWindow {
		k.windowStart, k.logged = now, nil
	}
	if len(k.logged) == refusalsPerWindow || slices.Contains(k.logged, refused) {
		k.unlogged++
		return
	}
	fields := []any{"from", refused.from, "cause", refused.cause}
	if k.unlogged > 0 {
		fields = append(fields, "unlogged_before", k.unlogged)
	}
	log.Warn("refused a key", fields...)
	k.logged, k.unlogged = append(k.logged, refused), 0
}

func (k *refusedKeys) count() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.total
}

// refuse logs a request that has no accepted key, and returns its error.
func (k *keys) refuse(r *http.Request) error {
	refused := refusedKey{from: r.RemoteAddr, cause: "none was sent"}
	if host, _, err := net.SplitHostPort(r.RemoteAddr); err == nil {
		refused.from = host
	}
	for _, key := range givenKeys(r) {
		refused.cause = "unknown"
		if name := k.nameOf(hashOf(key)); name != "" {
			refused.cause = "revoked from " + name
			break
		}
	}
	k.refused.add(refused, time.Now(), k.log)
	return errInvalidKey
}
