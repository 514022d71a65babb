package tests

import (
	"net/url"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit/browser"
)

// startAgain starts a server that has stopped at the address that it had, where open pages look for it.
func (p *process) startAgain() *process {
	address, err := url.Parse(p.URL)
	require.NoError(p.T, err)
	next := spawnOn(p.T, address.Port(), p.command.Path, p.home, p.args)
	require.True(p.T, next.awaitHealth(), next.log)
	return next
}

func enterKey(tab browser.Tab, key string) {
	tab.AwaitFocus("key")
	tab.Say(key)
}

func changeKey(tab browser.Tab, key string) {
	tab.Click("#change-key")
	enterKey(tab, key)
}

func TestChatPageThroughAReloadARestartAndAnotherKey(t *testing.T) {
	t.Parallel()
	const replies = ".reply[aria-busy=false] .answer strong"
	server := startSimmer(t, "dense", "--api-key", "ann-key,bob-key", "--grammar", `root ::= "**Yes.**"`)
	tab := browser.Open(t, server.URL)
	enterKey(tab, "ann-key")
	tab.AwaitFocus("draft")
	tab.Say("Ann's question")
	tab.AwaitVisible(replies, 1)
	tab.Do(chromedp.Reload())
	tab.AwaitVisible(replies, 1)

	server.stop(syscall.SIGKILL)
	tab.AwaitVisible("#status[data-state=away]", 1)
	tab.Say("Still there?")
	tab.AwaitText("#error", "not answering")
	server.startAgain()
	tab.AwaitVisible("#status[data-state=live]", 1)
	tab.Click("#send")
	tab.AwaitVisible(replies, 2)
	require.Contains(t, tab.Text("article:last-child .user"), "Still there?")

	changeKey(tab, "bob-key")
	tab.AwaitVisible("#empty", 1)
	require.NotContains(t, tab.Text("main"), "Ann's")
	changeKey(tab, "ann-key")
	tab.AwaitVisible(replies, 2)
	require.NotContains(t, tab.Evaluate("JSON.stringify(localStorage)"), "ann-key")

	tab.Click("#change-key")
	tab.Click("#keep-key")
	tab.AwaitVisible(replies, 2)
	tab.Click("#change-key")
	tab.Click("#forget-key")
	tab.AwaitText("#key-title", "needs an API key")
	require.NotContains(t, tab.Text("main"), "Ann's")
}

func TestCachePageThroughAReloadARestartAndAnotherKey(t *testing.T) {
	t.Parallel()
	server := startSimmer(t, "dense", "--api-key", "ann-key,bob-key", "-np", "1")
	ann := server.Client
	ann.Headers = map[string]string{"Authorization": "Bearer ann-key"}
	ask := func(question string) (promptTokens string) {
		return ann.Call(chatRoute, object{"messages": []object{message("user", question)}, "max_tokens": 2}).Get("usage.prompt_tokens").String()
	}
	ask("Ann's question")
	tab := browser.Open(t, server.URL+"/cache")
	enterKey(tab, "ann-key")
	tab.AwaitVisible(".turn", 1)
	tab.Do(chromedp.Reload())
	tab.AwaitVisible(".turn", 1)
	tab.AwaitText("#causes td", "A new conversation")
	tab.AwaitText("#models tbody tr", "dense.ggufloaded0 of 1")

	server.stop(syscall.SIGTERM)
	tab.AwaitVisible("#status[data-state=away]", 1)
	server.startAgain()
	promptTokens := ask(ann.Text(1, 300))
	tab.AwaitText("#status[data-state=live]", "Live")
	tab.AwaitText(".conversation:first-child .activity", promptTokens+" tokens")

	changeKey(tab, "bob-key")
	tab.AwaitVisible("#empty", 1)
	require.NotContains(t, tab.Text("main"), "Ann's")
}
