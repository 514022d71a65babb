package responses

import (
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"simmer/server/internal/astext"
	"simmer/server/internal/chat"
)

// toolbox shows a client's tools to the model as one flat list of functions, and translates names both ways.
type toolbox struct {
	entries []*entry
	byID    map[toolID]*entry
	byName  map[string]*entry
	// visits counts the entries that references have been compared with.
	visits int
}

// entry is one of the model's functions, and the client's tool behind it.
type entry struct {
	chat.Function
	id     toolID
	source tool
	// described means that the prompt has told of the function, and removed that it has since taken it away.
	described, removed bool
	// replaces is the name of an earlier definition, which the prompt's head still lists.
	replaces string
}

func newToolbox() *toolbox {
	return &toolbox{byID: map[toolID]*entry{}, byName: map[string]*entry{}}
}

// add returns the tools' flat names. The model learns of them through list or announce.
func (b *toolbox) add(tools []tool, inHead bool) (flatNames []string, err error) {
	if err := checkTools(tools, false); err != nil {
		return nil, err
	}
	// A tool outside any namespace keeps its name, wherever it is in the list.
	reserved := map[string]bool{}
	for _, t := range tools {
		reserved[t.Name] = reserved[t.Name] || t.isCallable()
	}
	seen := map[toolID]bool{}
	define := func(id toolID, t tool, reserved map[string]bool) (fresh *entry) {
		if !seen[id] {
			fresh, seen[id] = b.define(id, t, reserved, inHead), true
			flatNames = append(flatNames, b.flatName(id))
		}
		return fresh
	}
	for _, t := range tools {
		if t.isCallable() {
			define(toolID{name: t.Name}, t, nil)
		}
		for _, builtIn := range builtInsOf(t) {
			define(builtIn.id(), t, reserved)
		}
		// A namespace's description can be long, so only its first function has it.
		about := t.Description
		for _, inner := range t.Tools {
			if t.Type != "namespace" || !inner.isCallable() {
				continue
			}
			if fresh := define(toolID{namespace: t.Name, name: inner.Name}, inner, reserved); fresh != nil && about != "" {
				fresh.Description, about = paragraphs("About the "+t.Name+" tools: "+about, fresh.Description), ""
			}
		}
	}
	return flatNames, nil
}

// define returns nil if the tool is known and has not changed.
func (b *toolbox) define(id toolID, t tool, reserved map[string]bool, inHead bool) *entry {
	old := b.byID[id]
	if old != nil && old.source.sameAs(t, id.builtIn) {
		return nil
	}
	e := &entry{Function: chat.Function{Tool: t.function(id.builtIn), Deferred: true}, id: id, source: t}
	if old != nil && (old.Deferred || inHead) {
		e.Name, e.replaces = old.Name, old.replaces
		*old = *e
		return old
	}
	if old != nil {
		// Changing the head would lose the whole prefix, so the new definition gets another name.
		old.removed, e.replaces = true, old.Name
	}
	if e.Name = id.plainName(); b.byName[e.Name] != nil || reserved[e.Name] {
		e.Name = b.numbered(e.Name, reserved)
	}
	b.entries, b.byID[id], b.byName[e.Name] = append(b.entries, e), e, e
	return e
}

// numbered counts from the tool's position, so that many clashes take no longer each than one.
func (b *toolbox) numbered(name string, reserved map[string]bool) string {
	for n := len(b.entries) + 1; ; n++ {
		if candidate := name + "_" + strconv.Itoa(n); b.byName[candidate] == nil && !reserved[candidate] {
			return candidate
		}
	}
}

// awaitsSearch is false if the client has no search of its own, since nothing could then find a deferred tool.
func (b *toolbox) awaitsSearch(flatName string) bool {
	e := b.byName[flatName]
	return !e.described && b.byID[toolSearch.id()] != nil && e.source.member("defer_loading").Bool()
}

// list puts the functions that the model has not been told of in the prompt's head.
func (b *toolbox) list(flatNames []string) {
	for _, name := range flatNames {
		if e := b.byName[name]; !e.described {
			e.described, e.Deferred = true, false
		}
	}
}

// announce offers functions, and returns what the model needs to be told of that.
func (b *toolbox) announce(flatNames []string) string {
	var lines []string
	for _, name := range flatNames {
		e := b.byName[name]
		switch {
		case !e.described && e.replaces != "":
			lines = append(lines, e.Describe(), "It replaces "+e.replaces+".")
		case !e.described:
			lines = append(lines, e.Describe())
		case e.removed:
			lines = append(lines, "The tool "+name+" can be called again.")
		}
		e.described, e.removed = true, false
	}
	return astext.Join(lines...)
}

// remove takes functions away, and returns what the model needs to be told of that.
func (b *toolbox) remove(flatNames []string) string {
	var lines []string
	for _, name := range flatNames {
		e := b.byName[name]
		if e.described && !e.removed {
			lines = append(lines, "The tool "+name+" can no longer be called.")
		}
		e.removed = true
	}
	return astext.Join(lines...)
}

// functions returns those that the model has been told of.
func (b *toolbox) functions() (functions []chat.Function) {
	for _, e := range b.entries {
		if e.described {
			functions = append(functions, e.Function)
		}
	}
	return functions
}

// strict has the functions whose calls must satisfy all of their schemas.
func (b *toolbox) strict() map[string]bool {
	strict := map[string]bool{}
	for _, e := range b.entries {
		strict[e.Name] = e.source.member("strict").Type == gjson.True
	}
	return strict
}

// withoutRemoved narrows the functions that a turn may call, where none stands for all.
func (b *toolbox) withoutRemoved(allowed []string) (left []string, anyLeft bool) {
	if !slices.ContainsFunc(b.entries, func(e *entry) bool { return e.removed }) {
		return allowed, true
	}
	if allowed == nil {
		for _, function := range b.functions() {
			allowed = append(allowed, function.Name)
		}
	}
	left = slices.DeleteFunc(allowed, func(name string) bool { return b.byName[name].removed })
	return left, len(left) > 0
}

// flatName also names a tool that is no longer listed, as in Codex's requests to compact.
func (b *toolbox) flatName(id toolID) string {
	if e := b.byID[id]; e != nil {
		return e.Name
	}
	return id.plainName()
}

// origin leaves a name that the model made up as it is, for the client to refuse.
func (b *toolbox) origin(flatName string) (id toolID, custom bool) {
	if e := b.byName[flatName]; e != nil {
		return e.id, e.source.Type == "custom"
	}
	return toolID{name: flatName}, false
}

// isBuiltIn reports whether a function's calls have an item of their own, which cannot be sent before it is whole.
func (b *toolbox) isBuiltIn(flatName string) bool {
	id, _ := b.origin(flatName)
	return id.builtIn != nil
}
