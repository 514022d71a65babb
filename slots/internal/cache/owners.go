package cache

import (
	"simmer/internal/bounded"
	"simmer/slots/internal/prefix"
)

// Owner is who sends the requests of a namespace.
type Owner struct {
	Tenant  string
	IsGuest bool
}

// Owners remembers whose the latest namespaces are, so that a tenant gets no more room by having many. It is safe for concurrent use.
type Owners struct{ byNamespace *bounded.LRU[string, Owner] }

// NewOwners returns one that knows no namespace.
func NewOwners() *Owners {
	const maxBytes = 8 << 20
	return &Owners{bounded.NewLRU(maxBytes, func(namespace string, owner Owner) int { return len(namespace) + len(owner.Tenant) })}
}

// Note records whose a request's namespace is.
func (o *Owners) Note(namespace string, owner Owner) { o.byNamespace.Put(namespace, owner) }

// Of takes a namespace that it does not know for that of a tenant with the same name.
func (o *Owners) Of(namespace string) Owner {
	namespace = prefix.RequestNamespace(namespace)
	if owner, known := o.byNamespace.Peek(namespace); known {
		return owner
	}
	return Owner{Tenant: namespace}
}

// shareOf names the reserve that a namespace counts toward. Guests have one together, since a site can make up any number of them.
// So have pins, each of which would otherwise shrink the keys' reserves as another key does, long after its text has changed.
func (o *Owners) shareOf(namespace string) string {
	if prefix.IsPin(namespace) {
		return "\npins"
	}
	if owner := o.Of(namespace); !owner.IsGuest {
		return owner.Tenant
	}
	return "\nguests"
}
