package slots

// Drafting sets up speculative decoding. The zero value drafts nothing.
type Drafting struct{}
