package pins

// Listing describes a pin, without its text.
type Listing struct {
	Name   string `json:"name"`
	Model  string `json:"model"`
	Tokens int    `json:"tokens"`
	Bytes  int64  `json:"bytes"`
	Shared bool   `json:"shared"`
	// Ready is false while the pin is computed, while its model is not in memory, and with an Error.
	Ready bool   `json:"ready"`
	Error string `json:"error,omitempty"`
}

// List returns the pins whose audience picks takes, by name.
func (k *Keeper) List(picks func(audience string) bool) (listings []Listing) {
	for _, e := range k.all() {
		if picks(e.Audience) {
			listings = append(listings, k.describe(e))
		}
	}
	return listings
}

// Budget is the bytes that the pins may take together.
func (k *Keeper) Budget() int64 { return k.budget }

func (k *Keeper) describe(e *entry) Listing {
	listing, failure := Listing{Name: e.Name, Model: k.model, Tokens: len(e.rendered.Tokens), Shared: e.Audience == ""}, e.failure
	if e.pin != nil {
		status := e.pin.Status()
		listing.Bytes, listing.Ready, failure = status.Bytes, status.IsReady, status.Failure
	}
	if failure != nil && !isInterruption(failure) {
		listing.Error = k.explain(failure).Error()
	}
	return listing
}
