package server

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/internal/testkit/browser"
	"simmer/server/internal/explain"
)

// sendPageTurn sends a conversation of so many turns, whose text depends on the seed and whose system prompt begins with firstLine.
func sendPageTurn(c testkit.Client, seed uint64, firstLine string, turns int) {
	c.T.Helper()
	messages := []object{message("system", firstLine+"\n"+c.Text(seed, 200))}
	for turn := range turns {
		if turn > 0 {
			messages = append(messages, message("assistant", "Done."))
		}
		messages = append(messages, message("user", c.Text(seed*100+uint64(turn), 20)))
	}
	c.Call(chatRoute, object{"messages": messages, "max_tokens": 2})
}

func TestPageIsPublicUnderAStrictPolicy(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.APIKeys = []string{"secret"} })
	response := c.Send("/cache", nil)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode)
	require.Equal(t, "text/html; charset=utf-8", response.Header.Get("Content-Type"))
	policy := response.Header.Get("Content-Security-Policy")
	require.Contains(t, policy, "default-src 'none'")
	require.Contains(t, policy, "script-src 'sha256-")
	require.NotContains(t, policy, "unsafe")
}

func TestPageShowsMarkupInPromptsAsText(t *testing.T) {
	c := serve(t, "dense")
	// These are short enough for an excerpt.
	const scriptTag, imageTag = "<script>ran=1</script>", "<img src onerror=ran=1>"
	sendPageTurn(c, 1, scriptTag, 1)
	sendPageTurn(c, 1, imageTag, 2)
	tab := browser.Open(t, c.URL+"/cache")
	tab.AwaitVisible("#difference", 1)
	require.Contains(t, tab.Text("#before"), scriptTag)
	require.Contains(t, tab.Text("#after"), imageTag)
	require.Equal(t, "0", tab.Evaluate(`document.querySelectorAll("main script, img").length`))
	require.Equal(t, "undefined", tab.Evaluate("window.ran"))
}

func TestPageUpdatesLive(t *testing.T) {
	c := serve(t, "dense")
	tab := browser.Open(t, c.URL+"/cache")
	tab.AwaitVisible("#empty", 1)
	require.Equal(t, "off", tab.Text("#tiers li:last-child .amount"))

	sendPageTurn(c, 1, "Time: 10:15. Be brief.", 1)
	sendPageTurn(c, 1, "Time: 10:47. Be brief.", 2)
	sendPageTurn(c, 2, "You are a librarian.", 1)
	tab.AwaitVisible(".turn", 3)
	tab.AwaitVisible("#empty", 0)
	tab.AwaitVisible(".turn .miss-mark", 1)
	require.Contains(t, tab.Text(".conversation h3"), c.Text(200, 20)[:30], "a conversation is named by its first words")
	require.Equal(t, "volatile_text", tab.Text("#cause"), "the latest miss is shown, not the latest request")
	require.Equal(t, explain.Advice[explain.VolatileText], tab.Text("#advice"))
	require.Equal(t, "15", tab.Text("#before del"))
	require.Equal(t, "47", tab.Text("#after ins"))

	tab.Click(".turn:has(.miss-mark)")
	tab.Do(chromedp.KeyEvent(kb.ArrowLeft))
	tab.AwaitVisible("#detail:not(.miss)", 1)

	// This moves the conversation with the focus to the top.
	sendPageTurn(c, 1, "Time: 10:59. Be brief.", 3)
	tab.AwaitVisible(".turn", 4)
	require.Contains(t, tab.Text(".conversation h3"), c.Text(100, 20)[:30])
	require.Equal(t, "new", tab.Text("#cause"))
	require.Equal(t, "true", tab.Evaluate(`document.activeElement.matches(".turn:first-child[aria-current=true]")`))

	tab.Click("#follow")
	tab.AwaitVisible("#detail.miss", 1)
	require.Equal(t, "59", tab.Text("#after ins"))

	tab.Do(chromedp.EmulateViewport(360, 700))
	require.Equal(t, "true", tab.Evaluate("document.documentElement.scrollWidth <= innerWidth"), "a phone needs no sideways scrolling")
}

func TestPageAsksForTheAPIKey(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.APIKeys = []string{"secret"} })
	c.Headers = map[string]string{"Authorization": "Bearer secret"}
	sendPageTurn(c, 1, "Be brief.", 1)
	tab := browser.Open(t, c.URL+"/cache")
	tab.AwaitVisible("#key-form", 1)
	tab.AwaitVisible("#dashboard, #key-refused", 0)

	tab.Type("key", "wrong…"+kb.Enter)
	tab.AwaitVisible("#key-refused", 1)
	tab.Type("key", "secret"+kb.Enter)
	tab.AwaitVisible(".turn", 1)
	tab.AwaitVisible("#key-form", 0)

	tab.Do(chromedp.Reload())
	tab.AwaitVisible(".turn", 1)
}

func TestPageBehindAProxyOutlastsAnOutage(t *testing.T) {
	c := serve(t, "dense")
	sendPageTurn(c, 1, "Be brief.", 1)
	target, err := url.Parse(c.URL)
	require.NoError(t, err)
	forward := http.StripPrefix("/simmer", httputil.NewSingleHostReverseProxy(target))
	var away atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if away.Load() {
			panic(http.ErrAbortHandler) // drops the connection
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	tab := browser.Open(t, proxy.URL+"/simmer/cache/")
	tab.AwaitVisible(".turn", 1)

	away.Store(true)
	tab.AwaitVisible("#status[data-state=away]", 1)
	tab.AwaitVisible(".turn", 1)
	away.Store(false)
	tab.AwaitVisible("#status[data-state=live]", 1)
}

func TestPageShowsTheQueue(t *testing.T) {
	c := serve(t, "dense", withTools, withEndlessReplies, func(s *setup) { s.context.Slots = 1 })
	tab := browser.Open(t, c.URL+"/cache")
	tab.AwaitText("#queue-note", "0 running, in 1 slot")
	require.Equal(t, "0 waiting", tab.Text("#queue"))

	tab.Evaluate(`window.leave = new AbortController(), ["a", "b", "c"].map(prompt => fetch("/completion", {
		method: "POST", body: JSON.stringify({prompt, ignore_eos: true}), signal: leave.signal}))`)
	tab.AwaitText("#queue", "2 waiting")
	tab.AwaitText("#models td", "1 of 1")
	tab.Evaluate("leave.abort()")
	tab.AwaitText("#queue", "0 waiting")
	tab.AwaitText("#models td", "0 of 1")
}
