package responses

import (
	"encoding/json/jsontext"
	"fmt"

	schema "simmer/server/internal/toolschema"
	"simmer/server/internal/wire"
)

// The built-in tools whose results are images.

var computerAction = func() jsontext.Value {
	x, y := schema.Integer("x", ""), schema.Integer("y", "")
	held := schema.Strings("keys", "").Optional()
	action := func(name string, members ...schema.Member) jsontext.Value {
		return schema.Object(append([]schema.Member{schema.Enum("type", "", name)}, members...)...)
	}
	return schema.AnyOf(
		action("screenshot"),
		action("click", schema.Enum("button", "", "left", "right", "wheel", "back", "forward"), x, y, held),
		action("double_click", x, y, held),
		action("move", x, y, held),
		action("scroll", x, y, schema.Integer("scroll_x", ""), schema.Integer("scroll_y", ""), held),
		action("drag", schema.Of("path", "", schema.ListOf(schema.Object(x, y))), held),
		action("type", schema.String("text", "")),
		action("keypress", schema.Strings("keys", "")),
		action("wait"))
}()

// computerDescription lists the actions, since some templates do not show a schema's alternatives.
const computerDescription = "Uses the mouse and keyboard of a computer, and returns a screenshot. Positions are in pixels from the top left. " +
	"An action has a type and these members: screenshot; click (button, x, y); double_click (x, y); move (x, y); " +
	"scroll (x, y, scroll_x, scroll_y); drag (path, a list of x and y); type (text); keypress (keys, pressed together); wait. " +
	"A mouse action may list keys to hold down."

var computer = &builtIn{
	name: "computer", toolType: "computer", callType: "computer_call", idPrefix: "cu",
	description: computerDescription, parameters: schema.Object(schema.Of("actions", "What to do, in order", schema.ListOf(computerAction))),
	constants: wire.Object{"pending_safety_checks": []wire.Object{}},
}

var computerPreview = &builtIn{
	name: "computer_use_preview", toolType: "computer_use_preview", callType: "computer_call", idPrefix: "cu",
	description: computerDescription, parameters: schema.Object(schema.Of("action", "", computerAction)),
	details: func(t tool) string {
		return fmt.Sprintf("The screen is %s by %s pixels, and the environment is %s.", t.member("display_width"), t.member("display_height"), t.member("environment"))
	},
	constants: computer.constants,
}

var videoMetadata = &builtIn{
	name: "video_metadata", toolType: "video_read", callType: "video_metadata_call", idPrefix: "vmc",
	description: "Returns the length and size of a video that the user has attached.",
	parameters:  schema.Object(schema.String("video_id", "")),
	constants:   wire.Object{"execution": "client"},
}

var videoRead = &builtIn{
	name: "video_read", toolType: "video_read", callType: "video_read_call", idPrefix: "vrc",
	description: "Returns frames from a stretch of a video that the user has attached.",
	parameters: schema.Object(
		schema.String("video_id", ""), schema.Number("start_seconds", ""), schema.Number("end_seconds", ""),
		schema.Of("frames", "", schema.Object(
			schema.Number("fps", "Frames to return for each second"),
			schema.Of("crop", "The part of the picture to return, in pixels", schema.Object(
				schema.Integer("x", ""), schema.Integer("y", ""), schema.Integer("width", ""), schema.Integer("height", ""))).Optional(),
			schema.Of("size", "The size to scale each frame to", schema.Object(schema.Integer("width", ""), schema.Integer("height", ""))).Optional()))),
	// No model here can hear a video's sound.
	constants: wire.Object{"execution": "client", "modalities": []string{"frames"}},
}
