package anthropic

import (
	"fmt"
	"strings"

	"simmer/server/internal/output"
	schema "simmer/server/internal/toolschema"
)

// typedTools are those that Anthropic defines and the client runs, by their type without its date.
// A request only names them, since Anthropic's models are trained on their schemas.
var typedTools = map[string]func(t tool) output.Tool{
	"bash": bash, "text_editor": textEditor, "memory": memory, "computer": computer, "wait": wait,
}

// family splits a type such as bash_20250124. Dates compare as text, and an unknown later one gets the newest schema.
func (t tool) family() (name, date string) {
	name, date, _ = strings.CutLast(t.Type, "_")
	return name, date
}

func bash(tool) output.Tool {
	return output.Tool{
		Name: "bash",
		Description: "Runs a command in a bash session on the user's machine, and returns its output. The directory and variables last " +
			"from call to call. Nothing can answer a prompt, so avoid interactive programs, and start long ones in the background.",
		Parameters: schema.Object(
			schema.String("command", "Required, unless restart is true").Optional(),
			schema.Of("restart", "Starts a fresh session", []byte(`{"type":"boolean"}`)).Optional()),
	}
}

// editing are the members that the editor and the memory share.
var editing = []schema.Member{
	integers("view_range", "For view: the first and last line, counted from 1. A last line of -1 is the end.", 2).Optional(),
	schema.String("file_text", "For create: the whole file").Optional(),
	schema.String("old_str", "For str_replace: text that occurs exactly once in the file, with its whitespace").Optional(),
	schema.String("new_str", "The text that takes the place of old_str").Optional(),
	schema.Integer("insert_line", "For insert: the line after which the text goes, or 0 for the start").Optional(),
}

var insertText = schema.String("insert_text", "For insert: the text").Optional()

func textEditor(t tool) output.Tool {
	_, date := t.family()
	f := output.Tool{
		Name: "str_replace_based_edit_tool",
		Description: "Reads and changes files on the user's machine. view shows a file with line numbers, or lists a directory. " +
			"create writes a file. str_replace replaces one passage. insert adds lines.",
	}
	commands, members := []string{"view", "create", "str_replace", "insert"}, editing
	if date < "20250728" {
		f.Description += " It takes them in new_str."
	} else {
		members = append(members[:len(members):len(members)], insertText)
	}
	if date < "20250429" {
		f.Name, commands = "str_replace_editor", append(commands, "undo_edit")
		f.Description += " undo_edit takes back the last change to a file."
	}
	if t.MaxCharacters > 0 {
		f.Description += fmt.Sprintf(" A view is cut off after %d characters.", t.MaxCharacters)
	}
	f.Parameters = schema.Object(append([]schema.Member{schema.Enum("command", "", commands...), schema.String("path", "The file or directory")}, members...)...)
	return f
}

func memory(tool) output.Tool {
	members := append([]schema.Member{
		schema.Enum("command", "", "view", "create", "str_replace", "insert", "delete", "rename"),
		schema.String("path", "A file or directory under /memories. Required, except for rename.").Optional(),
	}, editing...)
	return output.Tool{
		Name: "memory",
		Description: "Keeps your notes as files under /memories, which outlast this conversation. " +
			"View that directory before you start a task, and write down what you will need later.",
		Parameters: schema.Object(append(members, insertText, schema.String("old_path", "For rename").Optional(), schema.String("new_path", "For rename").Optional())...),
	}
}

func wait(t tool) output.Tool {
	description := "Waits for a tool call that is still running. Call it when you have nothing else to do until that has a result."
	if t.MaxWaitSeconds > 0 {
		description += fmt.Sprintf(" One wait lasts at most %d seconds.", t.MaxWaitSeconds)
	}
	return output.Tool{Name: "wait", Description: description, Parameters: schema.Object(schema.Integer("timeout_seconds", "The longest to wait").Optional())}
}

// computer is one function for all the actions that the computer toolset has a member for.
func computer(t tool) output.Tool {
	_, date := t.family()
	actions := []string{
		"screenshot", "cursor_position", "mouse_move", "left_click", "right_click", "middle_click", "double_click", "left_click_drag", "type", "key",
	}
	members := []schema.Member{
		integers("coordinate", "[x, y] to move or drag to", 2).Optional(),
		schema.String("text", "For type, the text. For key, a key or a combination, such as Return or ctrl+s.").Optional(),
	}
	if date >= "20250124" {
		actions = append(actions, "triple_click", "left_mouse_down", "left_mouse_up", "scroll", "hold_key", "wait")
		members = []schema.Member{
			integers("coordinate", "[x, y] to click, scroll, move or drag to", 2).Optional(),
			schema.String("text", "For type, the text. For key and hold_key, a key or a combination, such as Return or ctrl+s. Otherwise keys to hold down.").Optional(),
			integers("start_coordinate", "For left_click_drag: [x, y] to start from", 2).Optional(), scrollDirection.Optional(), scrollAmount.Optional(),
			schema.Number("duration", "For hold_key and wait: seconds").Optional(),
		}
	}
	if t.EnableZoom {
		actions, members = append(actions, "zoom"), append(members, region.Optional())
	}
	description := fmt.Sprintf("Uses the mouse and keyboard of a computer, and takes screenshots. The screen is %d by %d pixels, counted from the top left.",
		t.DisplayWidth, t.DisplayHeight)
	if t.DisplayNumber != nil {
		description += fmt.Sprintf(" It is X display :%d.", *t.DisplayNumber)
	}
	return output.Tool{Name: "computer", Description: description, Parameters: schema.Object(append([]schema.Member{schema.Enum("action", "", actions...)}, members...)...)}
}

func integers(name, description string, count int) schema.Member {
	return schema.Of(name, description, fmt.Appendf(nil, `{"type":"array","items":{"type":"integer"},"minItems":%d,"maxItems":%d}`, count, count))
}
