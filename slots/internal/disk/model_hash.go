package disk

// AcceptedHash returns what Hash or KnownHash has found, or "" before that. It reads nothing.
func (m *Model) AcceptedHash() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.hash
}
