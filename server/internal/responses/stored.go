package responses

import (
	"simmer/server/internal/archive"
	"simmer/server/internal/fault"
)

// storedResponse is a record in the archive. It has its whole conversation, so that it needs no other to be there.
// JSON is kept as text, since its spelling is the prompt's.
type storedResponse struct {
	Body      text   `json:"body"`
	Exchanges []text `json:"exchanges"`
}

// text is bytes that are marshalled as a string.
type text []byte

func (t text) MarshalText() ([]byte, error) { return t, nil }

func (t *text) UnmarshalText(data []byte) error {
	*t = append(make(text, 0, len(data)), data...)
	return nil
}

// keep stores a response, and queues it for the archive.
func (a *API) keep(owner archive.Owner, r record, prompt []int32) {
	previous, _ := a.store.get(r.owner, r.follows)
	r.prompt = linkPrompt(prompt, previous.prompt)
	a.store.put(r)
	if owner.ModelHash == nil {
		return
	}
	stored := storedResponse{Body: r.body}
	for _, l := range r.last.chain() {
		stored.Exchanges = append(stored.Exchanges, l.exchange)
	}
	a.archive.Put(owner, archive.Record{Kind: archive.Responses, Key: r.id, Follows: r.follows, Tokens: prompt, Content: stored, Bytes: r.wholeBytes()})
}

// find looks for one of the caller's responses in memory, and then in the archive.
func (a *API) find(who caller, id string) (_ record, found bool, err error) {
	if r, found := a.store.get(who, id); found {
		return r, true, nil
	}
	deletions := a.deletions.Load()
	stored, err := archive.Find[storedResponse](a.archive, archive.Responses, who.key, id)
	if err != nil {
		return record{}, false, fault.New(fault.Unavailable, "cannot look for the stored response %s: %v", id, err)
	}
	if stored == nil {
		return record{}, false, nil
	}
	r := record{id: id, owner: caller{key: who.key, keyAndSalt: stored.Namespace, share: who.share}, body: stored.Content.Body}
	r.prompt = linkPrompt(stored.Tokens, nil)
	for _, exchange := range stored.Content.Exchanges {
		r.last = &link{previous: r.last, exchange: exchange}
	}
	a.store.put(r)
	// It may have been deleted since it was read.
	if a.deletions.Load() != deletions {
		a.store.remove(who, id)
	}
	return r, true, nil
}

// forget removes a response from the archive and from memory. After an error it is still in memory, so the call can be repeated.
func (a *API) forget(who caller, id string) (found bool, err error) {
	wasStored, err := a.archive.Remove(archive.Responses, who.key, id)
	if err != nil {
		return false, fault.New(fault.Internal, "response %s is not deleted: %v", id, err)
	}
	a.deletions.Add(1)
	return a.store.remove(who, id) || wasStored, nil
}

// Erase removes the responses of a namespace whose prompts erased accepts, and those that they continue.
func (a *API) Erase(tenant, namespace string, erased func(prompt []int32) bool) error {
	// The archive is first, or a response could be read back from it.
	isGone, err := a.archive.Erase(tenant, namespace, erased, archive.Responses)
	a.deletions.Add(1)
	records, byID := a.store.inNamespace(tenant, namespace), map[string]record{}
	for _, r := range records {
		byID[r.id] = r
	}
	var prompt []int32
	for _, r := range records {
		prompt = prompt[:0]
		for _, l := range r.prompt.chain() {
			prompt = append(prompt, l.tokens...)
		}
		if !isGone(r.id) && !erased(prompt) {
			continue
		}
		for ; r.id != ""; r = byID[r.follows] {
			a.store.remove(r.owner, r.id)
			delete(byID, r.id)
		}
	}
	return err
}
