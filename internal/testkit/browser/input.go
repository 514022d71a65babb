package browser

import (
	"fmt"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"
)

// aim is true once a pointer could click the first visible match of a selector, and leaves that place in window.aim.
// If something else is there by the time of the click, the page gets none of it.
const aim = `((selector) => {
	const target = [...document.querySelectorAll(selector)].find(e => e.checkVisibility());
	if (!target) return false;
	target.scrollIntoView({block: "nearest", inline: "nearest"});
	const box = target.getBoundingClientRect(), x = box.x + box.width / 2, y = box.y + box.height / 2;
	if (!target.contains(document.elementFromPoint(x, y))) return false;
	const aim = window.aim = {x, y, missed: false, watching: new AbortController()};
	for (const type of ["mousedown", "mouseup", "click"]) addEventListener(type, (event) => {
		if (!event.isTrusted) return;
		aim.missed ||= !event.target.closest(selector);
		if (aim.missed) event.preventDefault(), event.stopImmediatePropagation();
	}, {capture: true, signal: aim.watching.signal});
	return true;
})(%q)`

// Click waits for a visible element that matches the selector, and clicks it. It aims again if the element moves meanwhile.
func (b Tab) Click(selector string) {
	b.t.Helper()
	for missed := true; missed; {
		b.Await(fmt.Sprintf(aim, selector))
		var x, y float64
		_, err := fmt.Sscan(b.Evaluate(`aim.x + " " + aim.y`), &x, &y)
		require.NoError(b.t, err)
		b.Do(chromedp.MouseClickXY(x, y))
		// A click that has led to another page has landed.
		b.Await(`window.aim?.watching.abort(), true`)
		missed, _ = evaluate[bool](b, `window.aim?.missed === true`)
	}
}

// Type gives the focus to the element with an id, once it is visible, and presses keys.
func (b Tab) Type(id, keys string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("document.getElementById(%q).focus(), document.activeElement.id === %[1]q", id))
	b.Do(chromedp.KeyEvent(keys))
}

// Say types into whatever has the focus.
func (b Tab) Say(text string) {
	b.t.Helper()
	b.Do(chromedp.KeyEvent(text + kb.Enter))
}
