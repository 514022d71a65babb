package page

import (
	"context"
	"net/http"

	"golang.org/x/sync/semaphore"

	"simmer/server/internal/markdown"
	"simmer/server/internal/wire"
)

// formatting admits one text at a time, so that pages cannot take the cores from the model.
var formatting = semaphore.NewWeighted(1)

// Markdown returns the elements of a reply, for the chat page to build.
func Markdown(reply *wire.Reply, r *http.Request) error {
	var request struct {
		Content string `json:"content"`
	}
	if err := wire.Decode(r, &request); err != nil {
		return err
	}
	nodes, err := format(r.Context(), request.Content)
	if err != nil {
		return err
	}
	return reply.JSON(wire.Object{"nodes": nodes})
}

func format(ctx context.Context, content string) ([]markdown.Node, error) {
	if err := formatting.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer formatting.Release(1)
	return markdown.Parse(content)
}
