package responses

import (
	"slices"

	"simmer/server/internal/astext"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
)

// Tools that come or go during a conversation are described where they do, so that they keep the prefix.

func (it item) tools() ([]tool, error) {
	var decoded struct {
		Tools []tool `json:"tools"`
	}
	err := decodeMember("tools", it.Tools, &decoded)
	return decoded.Tools, err
}

// inHead reports whether only the system prompt has been read.
func (t *transcript) inHead() bool {
	for t.headLength < len(t.messages) && t.messages[t.headLength].Role == chat.System {
		t.headLength++
	}
	return t.headLength == len(t.messages)
}

// addTools offers tools, apart from those that wait for the client's search.
func (t *transcript) addTools(tools []tool) error {
	inHead := t.inHead()
	names, err := t.tools.add(tools, inHead)
	names = slices.DeleteFunc(names, t.tools.awaitsSearch)
	if inHead {
		t.tools.list(names)
	} else {
		t.tell(t.tools.announce(names))
	}
	return err
}

// addFoundTools answers a search for tools.
func (t *transcript) addFoundTools(it item) error {
	tools, err := it.tools()
	if err != nil {
		return err
	}
	names, err := t.tools.add(tools, false)
	var lines []string
	for _, name := range names {
		// Describing it each time would let a short request grow into a huge prompt.
		line := t.tools.announce([]string{name})
		if line == "" {
			line = "The tool " + name + " is described above."
		}
		lines = append(lines, line)
	}
	if len(lines) == 0 {
		lines = []string{"No tools were found."}
	}
	if text := astext.Join(lines...); it.ranOnServer() {
		t.messages = astext.AppendHosted(t.messages, text)
	} else {
		t.messages = append(t.messages, chat.Message{Role: chat.Tool, CallID: it.CallID, Text: text})
	}
	return err
}

// toolEntry is a new tool, or a reference to one that the conversation has had.
type toolEntry struct {
	Definition *tool `json:"definition"`
	Reference  tool  `json:"reference"`
}

// updateTools applies the tools of a configuration_update.
func (t *transcript) updateTools(it item) error {
	var decoded struct {
		Tools struct {
			Add     []toolEntry `json:"add"`
			Replace []toolEntry `json:"replace"`
			Remove  []tool      `json:"remove"`
		} `json:"tools"`
	}
	if err := decodeMember("tools", it.Tools, &decoded); err != nil {
		return err
	}
	update, field := decoded.Tools, "add"
	if update.Replace != nil {
		update.Add, field = update.Replace, "replace"
	}
	var added, removed []string
	for i, entry := range update.Add {
		names, err := t.tools.addEntry(entry)
		if err != nil {
			return fault.Invalid("tools.%s[%d].%v", field, i, err)
		}
		added = append(added, names...)
	}
	for _, reference := range update.Remove {
		names, err := t.tools.matching(reference)
		if err != nil {
			return err
		}
		removed = append(removed, names...)
	}
	if update.Replace != nil {
		if err := t.tools.visitAll(); err != nil {
			return err
		}
		kept := map[string]bool{}
		for _, name := range added {
			kept[name] = true
		}
		for _, e := range t.tools.entries {
			if !kept[e.Name] {
				removed = append(removed, e.Name)
			}
		}
	}
	t.tell(astext.Join(t.tools.remove(removed), t.tools.announce(slices.DeleteFunc(added, t.tools.awaitsSearch))))
	return nil
}

func (b *toolbox) addEntry(entry toolEntry) (flatNames []string, err error) {
	if entry.Definition != nil {
		if err := checkTool(*entry.Definition, false); err != nil {
			return nil, fault.Invalid("definition.%v", err)
		}
		return b.add([]tool{*entry.Definition}, false)
	}
	if flatNames, err = b.matching(entry.Reference); len(flatNames) == 0 && entry.Reference.hasName() {
		return nil, fault.Invalid("reference names %q, which is not among the tools", entry.Reference.Name)
	}
	return flatNames, err
}
