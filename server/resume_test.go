package server

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func asConversation(c testkit.Client, key, id string) testkit.Client {
	c.Headers = map[string]string{"X-Api-Key": key, "X-Conversation-Id": id}
	return c
}

func leaveAfterOneEvent(c testkit.Client, request object) {
	for range c.Stream("/completion", request) {
		break
	}
}

func TestANamedStreamOutlivesItsClientForItsKeyAlone(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.APIKeys = []string{"one", "two"} })
	owner, other := asConversation(c, "one", "talk::model"), asConversation(c, "two", "")
	leaveAfterOneEvent(owner, object{"prompt": "hello", "n_predict": 400, "stream": true})

	const path = "/v1/stream?conv_id=talk::model"
	_, whole := owner.TryText(path, nil)
	require.Equal(t, 401, strings.Count(whole, "data: "))
	_, rest := owner.TryText(path+"&from=100", nil)
	require.Equal(t, whole[100:], rest)
	lookup := object{"conversation_ids": []string{"talk"}}
	found := owner.Call("/v1/streams/lookup", lookup)
	require.True(t, found.Get("0.is_done").Bool())
	require.EqualValues(t, len(whole), found.Get("0.total_bytes").Int())

	require.Equal(t, "[]", other.Call("/v1/streams/lookup", lookup).Raw)
	status, _ := other.Try(path, nil)
	require.Equal(t, http.StatusNotFound, status)
	other.Delete(path)
	for _, offset := range []string{"-1", "99999999", "x"} {
		status, _ = owner.Try(path+"&from="+offset, nil)
		require.Equal(t, http.StatusBadRequest, status, offset)
	}
}

func TestAnEndlessStreamIsStoppedByNameOrOnceItIsReplaced(t *testing.T) {
	c := asConversation(serve(t, "dense", func(s *setup) { s.ContextShift, s.context.Size = true, 256 }), "", "talk")
	endless := object{"prompt": "hello", "stream": true, "ignore_eos": true}
	leaveAfterOneEvent(c, endless)
	status, _ := c.Delete("/v1/stream?conv_id=talk")
	require.Equal(t, http.StatusNoContent, status)
	c.AwaitZero("llamacpp:requests_processing")
	status, _ = c.Try("/v1/stream?conv_id=talk", nil)
	require.Equal(t, http.StatusNotFound, status)

	leaveAfterOneEvent(c, endless)
	leaveAfterOneEvent(c, object{"prompt": "hello", "stream": true, "n_predict": 1})
	c.AwaitZero("llamacpp:requests_processing")
}
