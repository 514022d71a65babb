package roster

// Waiting counts the requests that wait for the model to be in memory.
func (r *Roster) Waiting(m *Model) (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.queue {
		if w.model == m && w.outcome != nil {
			count++
		}
	}
	return count
}
