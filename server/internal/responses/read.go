package responses

import (
	"net/http"

	"simmer/server/internal/chat"
	"simmer/server/internal/generate"
)

// Read translates a request without answering it.
func Read(chatter *generate.Chatter, r *http.Request) (chat.Conversation, generate.Params, error) {
	q, err := decode(chatter, r)
	if err != nil {
		return chat.Conversation{}, generate.Params{}, err
	}
	c, _, err := q.conversation(nil)
	return c, q.Params, err
}
