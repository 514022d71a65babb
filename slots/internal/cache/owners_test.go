package cache

import (
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/slots/internal/prefix"
)

func TestPinsHaveOneReserveApartFromTheKeys(t *testing.T) {
	owners := NewOwners()
	owners.Note("salted", Owner{Tenant: "ann"})
	shared := owners.shareOf(prefix.PinNamespace("", "a"))
	require.Equal(t, shared, owners.shareOf(prefix.PinNamespace("salted", "b")+"\nadapter 1"))
	require.NotEqual(t, shared, owners.shareOf("salted"))
}
