package remote

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/minio/minio-go/v7"
)

// outlastThrottling repeats a call that the store asks to slow down, for as long as ctx allows. S3 answers so
// while it scales up for a prefix, which is no outage. The client's own retries are few, since they also meet a dead store.
func outlastThrottling(ctx context.Context, call func() error) error {
	var throttled error
	for pause := 50 * time.Millisecond; ; pause *= 2 {
		err := call()
		switch status := minio.ToErrorResponse(err).StatusCode; {
		case status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests:
			throttled = err
		case err == nil || throttled == nil || ctx.Err() == nil:
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), throttled)
		case <-time.After(pause):
		}
	}
}
