package anthropic

import (
	"slices"

	schema "simmer/server/internal/toolschema"
)

// toolsets are families of tools that the client runs, by their type without its date. A call names the family and one member.
var toolsets = map[string][]toolsetMember{"computer_toolset": computerToolset, "browser_toolset": browserToolset}

type toolsetMember struct {
	name, description string
	parameters        []schema.Member
}

// offByDefault are the members that reach beyond what a page shows, and that a client must therefore enable.
var offByDefault = []string{"file_upload", "javascript_exec", "read_console", "read_network"}

func (m toolsetMember) enabled(config memberConfig) bool {
	if config.Enabled != nil {
		return *config.Enabled
	}
	return !slices.Contains(offByDefault, m.name)
}

func member(name, description string, parameters ...schema.Member) toolsetMember {
	return toolsetMember{name, description, parameters}
}

var (
	scrollDirection = schema.Enum("scroll_direction", "", "up", "down", "left", "right")
	scrollAmount    = schema.Integer("scroll_amount", "Notches of the wheel")
	region          = integers("region", "[left, top, right, bottom] to zoom in on", 4)
	keys            = schema.String("text", "A key or a combination, such as Return or ctrl+s")
	repeat          = schema.Integer("repeat", "How many times").Optional()
)

var (
	coordinate = integers("coordinate", "[x, y] in pixels from the top left", 2)
	heldKeys   = schema.String("text", "Keys to hold down").Optional()
)

var computerToolset = []toolsetMember{
	member("screenshot", "Shows the computer's screen."),
	member("zoom", "Shows a part of the screen, enlarged.", region),
	member("cursor_position", "Tells where the pointer is."),
	member("mouse_move", "Moves the pointer, without a click.", coordinate),
	member("left_click", "Clicks at a point, or else where the pointer is.", coordinate.Optional(), heldKeys),
	member("right_click", "Clicks with the right button.", coordinate.Optional(), heldKeys),
	member("middle_click", "Clicks with the middle button.", coordinate.Optional(), heldKeys),
	member("double_click", "Clicks twice.", coordinate.Optional(), heldKeys),
	member("triple_click", "Clicks three times.", coordinate.Optional(), heldKeys),
	member("left_click_drag", "Drags from one point to another.", integers("start_coordinate", "[x, y] to start from", 2), coordinate, heldKeys),
	member("left_mouse_down", "Presses the left button, and keeps it down."),
	member("left_mouse_up", "Lets the left button go."),
	member("scroll", "Turns the mouse wheel.", coordinate.Optional(), scrollDirection, scrollAmount, heldKeys),
	member("type", "Types text.", schema.String("text", "")),
	member("key", "Presses a key.", keys, repeat),
	member("hold_key", "Keeps a key down for a while.", keys, schema.Integer("duration", "Seconds")),
	member("wait", "Does nothing for a while.", schema.Integer("duration", "Seconds")),
}

var (
	pointSchema   = schema.Object(schema.Enum("type", "", "coordinate"), schema.Integer("x", ""), schema.Integer("y", ""))
	elementSchema = schema.Object(schema.Enum("type", "", "ref"), schema.String("ref", ""))

	point     = schema.Of("target", "A point, in pixels of a screenshot", pointSchema)
	element   = schema.Of("target", "An element, by a ref from read_page or find", elementSchema)
	target    = schema.Of("target", `{"type": "coordinate", "x": X, "y": Y} or {"type": "ref", "ref": REF}`, schema.AnyOf(pointSchema, elementSchema))
	modifiers = schema.String("modifiers", "Keys to hold down").Optional()
	seconds   = schema.Number("duration", "Seconds, up to 30")
	tab       = schema.String("tab_id", "").Optional()
)

var browserToolset = []toolsetMember{
	member("navigate", "Opens an address in the browser. This and the other browser tools act on the active tab, unless they are given a tab_id.",
		schema.String("url", "An address, or back, forward or reload"), tab),
	member("screenshot", "Shows the visible part of the page.", tab),
	member("zoom", "Shows a part of the screenshot, enlarged.", region, tab),
	member("get_page_text", "Returns the page's text.", tab),
	member("read_page", "Lists the page's elements as a tree, each with a ref. A ref lasts until the page changes.",
		schema.Enum("filter", "interactive lists only controls, and all adds what is out of view", "interactive", "all").Optional(),
		schema.Integer("depth", "How many levels").Optional(), schema.String("ref", "The element to start from").Optional(), tab),
	member("find", "Finds elements, and returns their refs.", schema.String("query", "What to look for, in plain words"), tab),
	member("left_click", "Clicks.", target, modifiers, tab),
	member("right_click", "Clicks with the right button.", target, modifiers, tab),
	member("middle_click", "Clicks with the middle button.", target, modifiers, tab),
	member("double_click", "Clicks twice.", target, modifiers, tab),
	member("triple_click", "Clicks three times.", target, modifiers, tab),
	member("hover", "Rests the pointer on something.", target, tab),
	member("mouse_move", "Moves the pointer, without a click.", point, tab),
	member("left_click_drag", "Drags from one point to another.", schema.Of("from", "", pointSchema), point, tab),
	member("left_mouse_down", "Presses the left button, and keeps it down.", point, tab),
	member("left_mouse_up", "Lets the left button go.", point, tab),
	member("scroll", "Turns the mouse wheel.", point, scrollDirection, scrollAmount.Optional(), tab),
	member("scroll_to", "Brings an element into view.", element, tab),
	member("type", "Types text where the focus is.", schema.String("text", ""), tab),
	member("key", "Presses a key, or several that are parted by spaces.", keys, repeat, tab),
	member("hold_key", "Keeps a key down for a while.", keys, seconds, tab),
	member("form_input", "Fills in a field, picks an option or ticks a box.", element, schema.Of("value", "", []byte(`{"type":["string","number","boolean"]}`)), tab),
	member("wait", "Does nothing for a while.", seconds, tab),
	member("new_tab", "Opens an empty tab."),
	member("list_tabs", "Lists the open tabs."),
	member("switch_tab", "Makes a tab the active one.", schema.String("tab_id", "")),
	member("close_tab", "Closes a tab.", schema.String("tab_id", "")),
	member("file_upload", "Gives files to a file field. It needs paths or document_ids.",
		element, schema.Strings("paths", "Files on the browser's machine").Optional(), schema.Strings("document_ids", "Files that the client has prepared").Optional(), tab),
	member("javascript_exec", "Runs JavaScript in the page, and returns the value of its last expression.", schema.String("text", "The code, without a return"), tab),
	member("read_console", "Returns the console's new messages.", tab),
	member("read_network", "Lists the page's new requests.", tab),
}
