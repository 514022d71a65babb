package server

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/internal/testkit/browser"
)

// chatProxy stands between the page and a server under /simmer, and adds fields to the page's requests.
type chatProxy struct {
	url string
	// fields are added, and last is the latest request as the page sent it.
	fields, last atomic.Pointer[object]
	// models, if set, replaces the server's list.
	models atomic.Pointer[string]
	// stream, if set, is sent at once in place of the server's reply, which then never ends.
	stream atomic.Pointer[string]
}

func newChatProxy(t *testing.T, c testkit.Client) *chatProxy {
	t.Helper()
	target, err := url.Parse(c.URL)
	require.NoError(t, err)
	forward, p := httputil.NewSingleHostReverseProxy(target), &chatProxy{}
	web := httptest.NewServer(http.StripPrefix("/simmer", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if models := p.models.Load(); models != nil && r.URL.Path == "/v1/models" {
			_, _ = io.WriteString(w, *models)
			return
		}
		if stream := p.stream.Load(); stream != nil && r.URL.Path == chatRoute {
			_, _ = io.Copy(io.Discard, r.Body)
			_, _ = io.WriteString(w, *stream)
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			return
		}
		var request object
		if r.URL.Path == chatRoute && json.UnmarshalRead(r.Body, &request) == nil {
			p.last.Store(new(maps.Clone(request)))
			maps.Copy(request, *p.fields.Load())
			body, _ := json.Marshal(request)
			r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		}
		forward.ServeHTTP(w, r)
	})))
	t.Cleanup(web.Close)
	p.url = web.URL + "/simmer"
	return p
}

func (p *chatProxy) replyWith(text string) { p.fields.Store(&object{"grammar": script(text)}) }

// replyWithoutEnd needs withEndlessReplies.
func (p *chatProxy) replyWithoutEnd() { p.fields.Store(&object{"grammar": `root ::= "on and " root`}) }

// withEndlessReplies keeps a full context from ending a reply before a slow browser has seen it run.
func withEndlessReplies(s *setup) { s.ContextShift = true }

const finishedReply = ".reply[aria-busy=false]"

func TestChatPageShowsRepliesAndTheirCacheHits(t *testing.T) {
	c := serve(t, "dense", withTools)
	proxy := newChatProxy(t, c)
	tab := browser.Open(t, proxy.url)
	tab.AwaitFocus("draft")
	tab.AwaitVisible("#model", 0)

	const markup = "<img src onerror=ran=1>"
	proxy.replyWith("<think>\nThey sent " + markup + "\n</think>\n\nThat is " + markup)
	tab.Say(markup)
	tab.AwaitVisible(finishedReply, 1)
	require.Equal(t, markup, tab.Text(".user"))
	tab.AwaitText(".answer p", "That is "+markup)
	require.Contains(t, tab.Text("details:not([open]):not([hidden]) p"), "They sent "+markup)
	require.Equal(t, "0", tab.Evaluate(`document.querySelectorAll("img").length`))
	require.Regexp(t, `^0 of \d+ prompt tokens cached \(0%\)$`, tab.Text(".hit"))
	require.Regexp(t, `^First token in \d`, tab.Text(".first-token"))

	proxy.replyWith(strings.Repeat("long", 30))
	tab.Say("Go on.")
	tab.AwaitVisible(finishedReply, 2)
	require.Len(t, (*proxy.last.Load())["messages"], 3)
	logged := c.Call("/cache/requests", nil)
	require.Len(t, logged.Array(), 2)
	require.Positive(t, logged.Get("0.cached_tokens").Int())
	require.Contains(t, tab.Text("article:last-child .hit"), fmt.Sprintf("%s of %s prompt", logged.Get("0.cached_tokens"), logged.Get("0.prompt_tokens")))

	tab.Do(chromedp.EmulateViewport(360, 700))
	require.Equal(t, "true", tab.Evaluate(`[document.documentElement, document.querySelector("#messages")].every(e => e.scrollWidth <= e.clientWidth)`))

	tab.Do(chromedp.Navigate(tab.Evaluate(`document.querySelector("#cache-link").href`)))
	tab.AwaitVisible(".turn", 2)
	tab.Click("#chat-link")
	tab.AwaitVisible("#draft", 1)
}

func TestChatPageStopsFailsAndStartsAnew(t *testing.T) {
	c := serve(t, "dense", withTools, withEndlessReplies, func(s *setup) { s.Names = []string{"first", "second"} })
	proxy := newChatProxy(t, c)
	proxy.models.Store(new(`{"data": [{"id": "first"}, {"id": "second"}]}`))
	tab := browser.Open(t, proxy.url+"/")
	tab.AwaitFocus("draft")
	tab.AwaitVisible("#model", 1)

	proxy.replyWithoutEnd()
	tab.Say("Never end.")
	tab.AwaitVisible(".answer:not(:empty), #stop", 2)
	tab.Do(chromedp.KeyEvent(kb.Escape))
	tab.AwaitVisible(finishedReply+", #send", 2)
	require.Equal(t, "Stopped", tab.Text(".ending"))
	tab.AwaitVisible(".hit", 1)

	proxy.fields.Store(&object{"grammar": "no grammar"})
	tab.Say("Fail.")
	tab.AwaitVisible("#error", 1)
	require.Contains(t, tab.Text("#error"), "grammar")
	// chromedp types Enter's newline even after its keydown was cancelled.
	require.Equal(t, "Fail.", tab.Evaluate("document.activeElement.value.trim()"), "the message can be sent again")
	tab.AwaitVisible("article", 1)

	proxy.replyWith("Hello.")
	tab.Type("model", kb.ArrowDown)
	tab.Click("#new")
	tab.AwaitVisible("article, #error", 0)
	tab.Say("")
	tab.AwaitVisible(finishedReply, 1)
	require.Equal(t, "second", (*proxy.last.Load())["model"])
	require.Len(t, (*proxy.last.Load())["messages"], 1)
}

func TestChatPageKeepsUpWithAModelThatIsFasterThanItsLayout(t *testing.T) {
	const tokens = 3000
	proxy := newChatProxy(t, serve(t, "dense"))
	proxy.stream.Store(new(strings.Repeat(`data: {"choices": [{"delta": {"content": "word "}}]}`+"\n\n", tokens)))
	tab := browser.Open(t, proxy.url)
	tab.AwaitFocus("draft")
	tab.Evaluate(`window.redraws = 0, new MutationObserver(changes => redraws += changes.length)
		.observe(document.querySelector("#messages"), {childList: true, subtree: true})`)
	tab.Say("Hurry.")
	tab.AwaitText(".answer p", strings.TrimSpace(strings.Repeat("word ", tokens)))
	tab.Click("#stop")
	tab.AwaitText(finishedReply, "Stopped")
	redraws, err := strconv.Atoi(tab.Evaluate("redraws"))
	require.NoError(t, err)
	require.Less(t, redraws, tokens/10)
}

func TestChatPageAsksForTheAPIKey(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.APIKeys, s.MaxTokens = []string{"secret"}, 3 })
	tab := browser.Open(t, c.URL)
	tab.AwaitFocus("key")
	tab.Say("wrong")
	tab.AwaitVisible("#key-refused", 1)
	tab.Say("secret")
	tab.AwaitFocus("draft")
	tab.Say("Hello.")
	tab.AwaitVisible(finishedReply, 1)
	require.Equal(t, "Cut off at the token limit", tab.Text(".ending"))
}

func TestChatPageFormatsMarkdown(t *testing.T) {
	proxy := newChatProxy(t, serve(t, "dense"))
	tab := browser.Open(t, proxy.url)
	tab.AwaitFocus("draft")
	picture := proxy.url + "/picture"
	proxy.replyWith("# A\n\n3. **b**\n\n```\n<i>" + strings.Repeat("c", 60) + "\n```\n\nd|e\n-|-:\n1|2\n\n" +
		"<script>ran=1</script> [f](javascript:ran=1) ![g](" + picture + ") end")
	tab.Say("**Mine** stays plain.")
	tab.AwaitText(finishedReply+" .answer > p", "<script>ran=1</script> f Image g end")
	tab.AwaitVisible(".answer :is(h1, ol[start='3'] strong, pre code, table)", 4)
	require.Equal(t, "**Mine** stays plain.", tab.Text(".user"))
	require.Equal(t, "right", tab.Evaluate(`getComputedStyle(document.querySelector("td + td")).textAlign`))
	require.Equal(t, picture+" noopener noreferrer", tab.Evaluate(`[...document.querySelectorAll(".answer a")].map(a => a.href + " " + a.rel)`))
	require.Equal(t, "0", tab.Evaluate(`document.querySelectorAll(".answer :is(script, img, i)").length`))
	require.Equal(t, "undefined", tab.Evaluate("window.ran"))
	require.NotContains(t, tab.Evaluate(`performance.getEntriesByType("resource").map(e => e.name)`), picture)

	tab.Do(chromedp.EmulateViewport(360, 700))
	require.Equal(t, "true", tab.Evaluate(`[document.documentElement, document.querySelector("#messages")].every(e => e.scrollWidth <= e.clientWidth)`))
}

// sent returns the latest request's messages, each as "role: content".
func (p *chatProxy) sent() (lines []string) {
	for _, m := range (*p.last.Load())["messages"].([]any) {
		lines = append(lines, fmt.Sprintf("%s: %s", m.(object)["role"], strings.TrimSpace(m.(object)["content"].(string))))
	}
	return lines
}

func TestChatPageKeepsConversationsAndRetries(t *testing.T) {
	proxy := newChatProxy(t, serve(t, "dense", withTools, withEndlessReplies))
	tab := browser.Open(t, proxy.url)
	tab.AwaitFocus("draft")
	tab.Click("#instructions summary")
	tab.Type("system", "Be brief.")
	tab.Type("draft", "First")
	tab.Do(chromedp.Reload())
	tab.AwaitFocus("draft")
	proxy.replyWith("One.")
	tab.Say("")
	tab.AwaitText(finishedReply, "One.")

	proxy.fields.Store(&object{"grammar": "no grammar"})
	tab.Click("#retry")
	tab.AwaitText("#error", "grammar")
	tab.AwaitText(finishedReply, "One.")
	proxy.replyWith("Two.")
	tab.Click("#retry")
	tab.AwaitText(finishedReply, "Two.")
	tab.AwaitVisible("article", 1)
	require.Equal(t, []string{"system: Be brief.", "user: First"}, proxy.sent())

	tab.Click("#new")
	tab.AwaitVisible("article", 0)
	proxy.replyWithoutEnd()
	tab.Say("Second")
	tab.AwaitVisible(".answer:not(:empty), #stop", 2)
	tab.Do(chromedp.Reload())
	tab.AwaitText(finishedReply, "Broken off")
	tab.AwaitVisible(".answer:not(:empty)", 1)
	require.Equal(t, "Second,First", tab.Evaluate(`[...document.querySelectorAll("#saved .open")].map(e => e.textContent)`))

	// A reply that is under way stays in its own conversation.
	tab.Click("#retry")
	tab.AwaitVisible("#stop", 1)
	tab.Click("#saved li:last-child .open")
	tab.AwaitText(finishedReply, "Two.")
	proxy.replyWith("Three.")
	tab.Say("More")
	tab.AwaitText(finishedReply, "Three.")
	require.Equal(t, []string{"system: Be brief.", "user: First", "assistant: Two.", "user: More"}, proxy.sent())

	tab.Click("#saved li:first-child .delete")
	tab.Click("#confirm-yes")
	tab.AwaitVisible("#saved li", 1)
	tab.Do(chromedp.Reload())
	tab.AwaitFocus("draft")
	tab.AwaitVisible("article", 0)
	require.Equal(t, "Second×", tab.Text("#saved"))
}

func TestChatPageFollowsAnotherTab(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.MaxTokens = 3 })
	tab := browser.Open(t, c.URL)
	tab.AwaitFocus("draft")
	tab.Say("Here")
	tab.AwaitVisible(finishedReply, 1)
	tab.Evaluate(`window.other = open(location.href), ""`)
	tab.Await(`other.document.querySelector(".user") !== null`)
	tab.Evaluate(`other.document.querySelector("#draft").value = "There", other.document.querySelector("#send").click()`)
	tab.AwaitText("article:nth-child(2)", "Cut off at the token limit")
	require.Equal(t, "There", tab.Text("article:nth-child(2) .user"))
}

func TestChatPageSaysWhenStorageIsFull(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.MaxTokens = 3 })
	tab := browser.Open(t, c.URL)
	tab.AwaitFocus("draft")
	tab.Evaluate(`(() => { for (let size = 1 << 23; size > 0; size >>= 1) try { localStorage.setItem(size, "x".repeat(size)) } catch {} })()`)
	tab.Say("Hello.")
	tab.AwaitVisible(finishedReply+", #unsaved", 2)
}

// The sample holds a browser's items for the key "secret", one of them damaged.
func TestChatPageOpensPromisedConversations(t *testing.T) {
	sample, err := os.ReadFile(testkit.Path(t, "testdata/promises/chat-1/local-storage.json"))
	require.NoError(t, err)
	c := serve(t, "dense", func(s *setup) { s.APIKeys = []string{"secret"} })
	tab := browser.Open(t, c.URL)
	tab.Evaluate("Object.assign(localStorage, " + string(sample) + ")")
	tab.AwaitFocus("key")
	tab.Say("secret")
	tab.AwaitText(".answer strong", "Paris")
	tab.AwaitVisible("#saved li", 1)
	require.Equal(t, "What is the capital of France?", tab.Text(".user"))
	require.Equal(t, "Be brief.", tab.Text("#system-preview"))
	require.Equal(t, "10 of 40 prompt tokens cached (25%)", tab.Text(".hit"))
}
