package anthropic

import (
	"net/http"

	"simmer/server/internal/chat"
	"simmer/server/internal/generate"
)

// Read translates a request without answering it.
func Read(chatter *generate.Chatter, r *http.Request) (chat.Conversation, generate.Params, error) {
	q, c, err := decode(chatter, r)
	if err != nil {
		return c, generate.Params{}, err
	}
	return c, q.Params, nil
}
