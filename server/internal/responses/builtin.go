package responses

import (
	"encoding/json/jsontext"
	"fmt"
	"slices"

	"simmer/server/internal/astext"
	schema "simmer/server/internal/toolschema"
	"simmer/server/internal/wire"
)

// builtIn is a tool that OpenAI defines and the client runs. The model sees a function, and the client an item of the tool's own type.
type builtIn struct {
	// name is the function's, and toolType that of the entry in a request's tools.
	name, toolType     string
	callType, idPrefix string
	description        string
	parameters         jsontext.Value
	// details adds what the entry says to the description.
	details func(t tool) string

	// holder is the item's member that has the arguments. Without one, the arguments are members of the item.
	holder string
	// constants are members of every item that the model does not write.
	constants wire.Object
}

var builtIns = []*builtIn{shell, localShell, applyPatch, toolSearch, computer, computerPreview, videoMetadata, videoRead}

var timeout = schema.Integer("timeout_ms", "Milliseconds after which to give up").Optional()

var shell = &builtIn{
	name: "shell", toolType: "shell", callType: "shell_call", idPrefix: "sh",
	description: "Runs shell commands on the user's machine, and returns what each printed and its exit code.",
	parameters: schema.Object(
		schema.Strings("commands", "Whole command lines, which run in order"), timeout,
		schema.Integer("max_output_length", "The most characters of output to return").Optional()),
	details: func(t tool) string {
		var skills []string
		for _, skill := range t.member("environment.skills").Array() {
			skills = append(skills, fmt.Sprintf("The skill %s is in %s; read its SKILL.md before you use it. %s",
				skill.Get("name"), skill.Get("path"), skill.Get("description")))
		}
		return astext.Join(skills...)
	},
	holder:    "action",
	constants: wire.Object{"environment": wire.Object{"type": "local"}},
}

var localShell = &builtIn{
	name: "local_shell", toolType: "local_shell", callType: "local_shell_call", idPrefix: "lsh",
	description: "Runs a program on the user's machine, and returns its output.",
	parameters: schema.Object(
		schema.Strings("command", `The program and its arguments, such as ["bash", "-c", "ls | wc -l"]`),
		schema.Of("env", "Environment variables to set, or {}", jsontext.Value(`{"type":"object","additionalProperties":{"type":"string"}}`)),
		schema.String("working_directory", "").Optional(), timeout, schema.String("user", "The user to run as").Optional()),
	holder: "action",
}

var applyPatch = &builtIn{
	name: "apply_patch", toolType: "apply_patch", callType: "apply_patch_call", idPrefix: "apc",
	description: "Creates, changes or deletes one file. The diff has no file headers and no line numbers.\n" +
		`For create_file, it is the whole file with "+" before every line.` + "\n" +
		`For update_file, each change starts with a line "@@", followed by lines that begin with " " (kept), "-" (removed) or "+" (added). ` +
		"Give about three kept lines before and after a change, exactly as they are in the file.",
	parameters: schema.Object(
		schema.Enum("type", "", "create_file", "update_file", "delete_file"), schema.String("path", "The file, relative to the workspace"),
		schema.String("diff", "Required, except for delete_file").Optional()),
	holder: "operation",
}

// toolSearch has these description and parameters only if the client gives none.
var toolSearch = &builtIn{
	name: "tool_search", toolType: "tool_search", callType: "tool_search_call", idPrefix: "tsc",
	description: "Finds further tools, which can then be called.",
	parameters:  schema.Object(schema.String("query", "What the tool should do")),
	holder:      "arguments", constants: wire.Object{"execution": "client"},
}

// builtInsOf returns none for a tool that is to run on the server.
func builtInsOf(t tool) (found []*builtIn) {
	for _, b := range builtIns {
		if b.toolType == t.Type && !t.runsOnServer() {
			found = append(found, b)
		}
	}
	return found
}

// runsOnServer is for the types that can run on either side.
func (t tool) runsOnServer() bool {
	switch t.Type {
	case shell.toolType:
		environment := t.member("environment.type").Str
		return environment != "" && environment != "local"
	case toolSearch.toolType, videoRead.toolType:
		return t.member("execution").Str != "client"
	}
	return false
}

// builtInOf returns the tool that an item is a call of, or nil.
func builtInOf(it item) *builtIn {
	if it.Type == computer.callType && len(it.member("actions").Array()) == 0 {
		return computerPreview
	}
	if at := slices.IndexFunc(builtIns, func(b *builtIn) bool { return b.callType == it.Type }); at >= 0 {
		return builtIns[at]
	}
	return nil
}

func (b *builtIn) id() toolID { return toolID{name: b.name, builtIn: b} }
