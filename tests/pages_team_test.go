package tests

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/internal/testkit/browser"
)

func TestCachePageOfATeam(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	keys, pin := filepath.Join(folder, "keys.ini"), filepath.Join(folder, "handbook.json")
	require.NoError(t, os.WriteFile(keys, []byte("[ann]\nkey = ann-key\nadmin = true\n[bob]\nkey = bob-key\n"), 0o600))
	require.NoError(t, os.WriteFile(pin, []byte(`{"messages": [{"role": "system", "content": "Follow the team's handbook."}, {"role": "user", "content": "Hi"}]}`), 0o600))
	server := startSimmer(t, "dense", "--keys", keys, "--pin", pin)
	ask := func(name, question string) {
		c := testkit.Client{T: t, URL: server.URL, Headers: map[string]string{"Authorization": "Bearer " + name + "-key"}}
		c.Call(chatRoute, object{"messages": []object{message("user", question+" "+c.Text(1, 200))}, "max_tokens": 2})
	}
	const markup = "<img src onerror=ran=1>"
	ask("ann", "Is "+markup+" safe?")
	ask("bob", "Salary review")

	tab := browser.Open(t, server.URL+"/cache")
	enterKey(tab, "ann-key")
	tab.AwaitText(".conversation h3", "Is "+markup)
	tab.AwaitText("#held td", "Is "+markup)
	tab.AwaitText("#held tbody tr", "Privatebob")
	tab.AwaitVisible("#held button", 1)
	tab.AwaitText("#pins tbody tr", "handbookdense.ggufall keysready")
	tab.AwaitText("#usage .note", "You are ann, an admin")
	tab.AwaitText("#usage tbody tr", "bob1")
	require.NotContains(t, tab.Text("main"), "Salary")
	require.Equal(t, "0", tab.Evaluate(`document.querySelectorAll("img").length`))
	tab.Do(chromedp.EmulateViewport(360, 700))
	require.Equal(t, "true", tab.Evaluate("document.documentElement.scrollWidth <= innerWidth"), "a phone needs no sideways scrolling")

	server.stop(syscall.SIGTERM)
	tab.AwaitVisible("#status[data-state=away]", 1)
	server.startAgain()
	tab.AwaitVisible("#status[data-state=live]", 1)
	changeKey(tab, "bob-key")
	tab.AwaitText(".conversation h3", "Salary review")
	tab.AwaitText("#held td", "Salary review")
	tab.AwaitVisible("#held tbody tr, #usage tbody tr", 2)
	require.NotContains(t, tab.Text("main"), markup)

	tab.Click("#held button")
	tab.AwaitText("#confirm", "Salary review")
	tab.Click("#confirm-yes")
	tab.AwaitVisible("#held .none", 1)
	tab.Await(`!document.body.innerText.includes("Salary")`)

	require.NoError(t, os.WriteFile(keys, []byte("[ann]\nkey = ann-key\n"), 0o600))
	tab.AwaitVisible("#key-refused", 1)
	tab.AwaitVisible("#dashboard", 0)
}
