// Package browser drives the server's pages in headless Chromium.
package browser

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

// patience only ends a test that has failed: every wait is for a condition.
const patience = 3 * time.Minute

// Tab is a page in headless Chromium.
type Tab struct {
	t   *testing.T
	ctx context.Context
}

// Open starts a browser with an empty profile. It skips the test if there is none, except in CI.
func Open(t *testing.T, address string) Tab {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("chromium is not on PATH")
	}
	require.NoError(t, err, "CI must have chromium")
	allocator, stopBrowser := chromedp.NewExecAllocator(context.Background(), slices.Concat(
		chromedp.DefaultExecAllocatorOptions[:], // these turn off background networking and sync
		[]chromedp.ExecAllocatorOption{
			chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1200, 900), chromedp.StartTimeout(patience),
			chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
			chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium has no sandbox for root
		})...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(closeTab)
	// The browser lives as long as the context of the first action, so this one has no timeout.
	require.NoError(t, chromedp.Do(ctx))
	tab := Tab{t, ctx}
	tab.Do(chromedp.Navigate(address))
	return tab
}

// Do runs the steps, which must succeed.
func (b Tab) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

// Evaluate returns the value of a JavaScript expression as a string.
func (b Tab) Evaluate(expression string) string {
	b.t.Helper()
	value, err := evaluate[string](b, "String("+expression+")")
	require.NoError(b.t, err, expression)
	return value
}

func evaluate[Value any](b Tab, expression string) (Value, error) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[Value](expression))
}

// Text returns that of the first element that matches the selector.
func (b Tab) Text(selector string) string {
	b.t.Helper()
	return b.Evaluate(fmt.Sprintf("document.querySelector(%q).textContent", selector))
}

// AwaitVisible waits until exactly count visible elements match the selector.
func (b Tab) AwaitVisible(selector string, count int) {
	b.t.Helper()
	b.Await(fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).length === %d", selector, count))
}

// AwaitText waits until a visible element that matches the selector contains the text.
func (b Tab) AwaitText(selector, text string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.checkVisibility() && e.textContent.includes(%q))", selector, text))
}

// Await waits until a JavaScript expression is true. It outlasts a page that reloads itself.
func (b Tab) Await(condition string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	for ; ; time.Sleep(50 * time.Millisecond) {
		holds, err := chromedp.Run(ctx, chromedp.Evaluate[bool](condition))
		if err == nil && holds {
			return
		}
		if ctx.Err() != nil {
			b.t.Fatalf("want %s on the page:\n%s", condition, b.Evaluate("document.body.innerText"))
		}
	}
}

// AwaitFocus cannot use :focus, which matches nothing in a window that is not in front.
func (b Tab) AwaitFocus(id string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("document.activeElement.id === %q && document.activeElement.checkVisibility()", id))
}
