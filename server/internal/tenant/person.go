package tenant

import (
	"context"
	"slices"

	"simmer/server/internal/usage"
)

// Person is who holds a request's key.
type Person struct {
	// Name is for logs and counts. It is empty on a server without keys.
	Name string
	// IsAdmin may change the server, and see everyone's counts.
	IsAdmin bool
	// Weight, MaxRequests and Models are described at server.Person.
	Weight      float64
	MaxRequests int
	Models      []string
	Account     *usage.Account
}

// MayUse takes a model's name and aliases.
func (p Person) MayUse(names []string) bool {
	return len(p.Models) == 0 || slices.ContainsFunc(names, func(name string) bool { return slices.Contains(p.Models, name) })
}

type personKey struct{}

// WithPerson notes who holds a request's key.
func WithPerson(ctx context.Context, person Person) context.Context {
	return context.WithValue(ctx, personKey{}, person)
}

// PersonOf returns the zero Person for a request that was not accepted.
func PersonOf(ctx context.Context) Person {
	person, _ := ctx.Value(personKey{}).(Person)
	return person
}
