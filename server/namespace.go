package server

import (
	"context"

	"simmer/server/internal/tenant"
)

// CacheNamespace is the slots.Request.Namespace of the requests with an API key and a cache_salt. Either may be empty.
func CacheNamespace(key, salt string) string {
	return tenant.Namespace(tenant.WithKey(context.Background(), key), salt)
}
