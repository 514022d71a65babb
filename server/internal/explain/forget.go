package explain

// Forget drops the requests of a namespace whose tokens erased accepts, so that no later explanation quotes them.
// An entry does not say whose text its excerpts are, so all of the tenant's lose theirs.
func (l *Log) Forget(tenant, namespace string, erased func(tokens []int32) bool) {
	// The memory belongs to one explanation at a time, so this takes its turn as one.
	done := make(chan struct{})
	defer close(done)
	l.mu.Lock()
	previous := l.caughtUp
	l.caughtUp = done
	l.mu.Unlock()
	if previous != nil {
		<-previous
	}
	for _, o := range l.memory.recent(namespace) {
		if erased(o.Tokens) {
			l.memory.remove(o)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.counts != nil {
		l.keptBytes = l.memory.bytes + l.counts.Bytes()
	}
	for i, entry := range l.entries {
		if d := entry.Divergence; d != nil && entry.tenant == tenant {
			l.entries[i].Divergence = &Divergence{Request: d.Request, Message: d.Message, Token: d.Token}
		}
	}
}
