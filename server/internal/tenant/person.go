package tenant

import "context"

// Person is who holds a request's key.
type Person struct {
	// Name is for logs and counts. It is empty on a server without keys.
	Name string
	// IsAdmin may change the server, and see everyone's counts.
	IsAdmin bool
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
