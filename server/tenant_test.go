package server

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// with returns a client that sends these headers, which are names and values in turn.
func with(c testkit.Client, headers ...string) testkit.Client {
	c.Headers = map[string]string{}
	for i := 0; i < len(headers); i += 2 {
		c.Headers[headers[i]] = headers[i+1]
	}
	return c
}

func hits(c testkit.Client, salt string) bool {
	request := object{"prompt": testkit.Tokens(testkit.Rand(1), 40), "n_predict": 1, "cache_salt": salt}
	return c.Call("/completion", request).Get("timings.cache_n").Int() > 0
}

func statusOf(c testkit.Client, path string, body any) int {
	status, _ := c.TryText(path, body)
	return status
}

var guests = [][]string{
	{"Origin", otherOrigin},
	{"Origin", otherOrigin + ":444"},
	{"Origin", "http://127.0.0.1:1", "Sec-Fetch-Site", "same-site"},
	{"Origin", "chrome-extension://abc", "Sec-Fetch-Site", "none"},
	{"Sec-Fetch-Site", "cross-site"},
	{"Host", "rebound.example:8080"},
	{"Host", "second.example", "Origin", "http://second.example", "Sec-Fetch-Site", "same-origin"},
	{"Host", "rebound.example:8080", "Origin", otherOrigin},
}

func TestEachSiteHasACacheOfItsOwn(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.AllowedHosts = []string{"llm.example"} })
	require.False(t, hits(c, ""))
	for _, headers := range guests {
		assert.False(t, hits(with(c, headers...), ""), headers)
		assert.True(t, hits(with(c, headers...), ""), headers)
	}
	for _, headers := range [][]string{
		{"Origin", c.URL}, {"Host", "LLM.example:80"}, {"Host", "gpu-box", "Origin", "http://gpu-box"},
		{"Origin", "https://behind-a-proxy.example", "Sec-Fetch-Site", "same-origin"},
	} {
		assert.True(t, hits(with(c, headers...), ""), headers)
	}
}

func TestPagesWithTheOriginNullShareNoCache(t *testing.T) {
	c := serve(t, "dense")
	page := with(c, "Origin", "null", "Sec-Fetch-Site", "cross-site")
	require.Equal(t, []bool{false, false, false}, []bool{hits(c, ""), hits(page, ""), hits(page, "")})
	require.Equal(t, []bool{false, false, true}, []bool{hits(c, "secret"), hits(page, "secret"), hits(page, "secret")})

	first := page.Call("/v1/responses", object{"input": "Hello", "max_output_tokens": 1})
	page.Call("/v1/responses", object{"input": "More", "max_output_tokens": 1, "previous_response_id": first.Get("id").String()})
}

func TestAKeyDoesNotAdmitAPageToItsCache(t *testing.T) {
	for _, shared := range []bool{false, true} {
		c := serve(t, "dense", func(s *setup) { s.APIKeys, s.SharedCache = []string{"one", "two"}, shared })
		require.False(t, hits(with(c, "X-Api-Key", "one"), ""))
		require.True(t, hits(with(c, "X-Api-Key", "one", "Host", "any.example"), ""))
		for _, origin := range []string{otherOrigin, "null"} {
			page := with(c, "X-Api-Key", "one", "Origin", origin)
			require.Equal(t, []bool{false, true}, []bool{hits(page, ""), hits(page, "")})
			require.Equal(t, shared, hits(with(c, "X-Api-Key", "two", "Origin", origin), ""))
			require.Equal(t, http.StatusForbidden, statusOf(page, "/metrics", nil))
		}
	}
}

func TestEveryProtocolKeepsGuestsApart(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.PredictRoute = "/predict" })
	messages := []object{message("user", c.Text(1, 60))}
	for _, route := range []struct {
		path, cached string
		body         object
	}{
		{chatRoute, "usage.prompt_tokens_details.cached_tokens", object{"messages": messages, "max_tokens": 1}},
		{"/v1/messages", "usage.cache_read_input_tokens", object{"messages": messages, "max_tokens": 1}},
		{"/v1/responses", "usage.input_tokens_details.cached_tokens", object{"input": messages, "max_output_tokens": 1}},
		{"/predict", "predictions.0.timings.cache_n", object{"instances": []object{{"@requestFormat": "chatCompletions", "messages": messages, "max_tokens": 1}}}},
	} {
		c.Call(route.path, route.body)
		for _, header := range []string{"Origin", "Host"} {
			guest := with(c, header, fmt.Sprintf("site%d.example", len(route.path)))
			assert.Zero(t, guest.Call(route.path, route.body).Get(route.cached).Int(), route.path)
			assert.Positive(t, guest.Call(route.path, route.body).Get(route.cached).Int(), route.path)
		}
	}
	stored := c.Call("/v1/responses", object{"input": "Hello", "max_output_tokens": 1}).Get("id").String()
	assert.Equal(t, http.StatusNotFound, statusOf(with(c, "Host", "rebound.example"), "/v1/responses/"+stored, nil))
	assert.Equal(t, http.StatusBadRequest, statusOf(with(c, "Origin", otherOrigin), "/v1/responses", object{"input": "More", "previous_response_id": stored, "max_output_tokens": 1}))
}

func TestGuestsSeeNoFiguresOfOthers(t *testing.T) {
	c := serve(t, "dense")
	hits(c, "")
	for _, headers := range guests {
		guest := with(c, headers...)
		assert.Equal(t, http.StatusForbidden, statusOf(guest, "/metrics", nil), headers)
		assert.Equal(t, http.StatusForbidden, statusOf(guest, "/cache/tiers", nil), headers)
		assert.NotRegexp(t, `tokens\w*":[1-9]|id_task`, guest.Call("/slots", nil).Raw, headers)
		if status, entries := guest.Try("/cache/requests", nil); status != http.StatusForbidden {
			assert.Empty(t, entries.Array(), headers)
		}
	}
	require.Regexp(t, `"n_tokens":4`, c.Call("/slots", nil).Raw)
	require.Equal(t, http.StatusOK, statusOf(with(c, "Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "document"), "/metrics", nil))
}

func TestAForeignNameHasItsOwnSlotsAndFiles(t *testing.T) {
	dir := t.TempDir()
	c := serve(t, "dense", withSlotDir(dir))
	guest := with(c, "Host", "rebound.example")
	request := object{"prompt": testkit.Tokens(testkit.Rand(1), 40), "n_predict": 1, "id_slot": 0}
	c.Call("/completion", request)
	c.Call("/slots/0?action=save", file("mine"))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "notes"), []byte("no slot"), 0o600))

	assert.Zero(t, guest.Call("/slots/0?action=save", file("theirs")).Get("n_saved").Int())
	for _, name := range []string{"mine", "notes"} {
		assert.Equal(t, http.StatusForbidden, statusOf(guest, "/slots/0?action=restore", file(name)), name)
		assert.Equal(t, http.StatusForbidden, statusOf(guest, "/slots/0?action=save", file(name)), name)
	}
	assert.Zero(t, guest.Call("/slots/0?action=erase", object{}).Get("n_erased").Int())
	assert.True(t, hits(c, ""))

	guest.Call("/completion", request)
	guest.Call("/slots/0?action=save", file("theirs"))
	assert.Positive(t, guest.Call("/slots/1?action=restore", file("theirs")).Get("n_restored").Int())
	assert.Equal(t, http.StatusForbidden, statusOf(with(c, "Host", "second.example"), "/slots/0?action=restore", file("theirs")))
}

func TestOnlyAListedPageSetsScalesOrReadsMetricsWithoutAKey(t *testing.T) {
	c := serve(t, "dense", withAdapters(t, "dense"))
	for _, headers := range [][]string{{"Origin", otherOrigin}, {"Origin", "null"}, {"Host", "rebound.example"}} {
		assert.Equal(t, http.StatusForbidden, statusOf(with(c, headers...), "/lora-adapters", scales(0, 1)), headers)
	}
	require.Equal(t, "[0,0]", c.Call("/lora-adapters", nil).Get("#.scale").Raw)

	c = serve(t, "dense", withAdapters(t, "dense"), func(s *setup) { s.CORS = CORS{Restricted: true, Origins: []string{listedOrigin}} })
	listed := with(c, "Origin", listedOrigin)
	listed.Call("/lora-adapters", scales(0, 1))
	require.Equal(t, http.StatusOK, statusOf(listed, "/metrics", nil))
	require.Equal(t, []bool{false, false}, []bool{hits(c, ""), hits(listed, "")})
}
