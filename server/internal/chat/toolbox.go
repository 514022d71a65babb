package chat

import "slices"

// Toolbox is a request's tools, and which of them its messages have announced.
type Toolbox struct {
	functions []Function
	byName    map[string]Function
	announced map[string]bool
	// searchable means that the client has a tool whose result could announce deferred ones.
	searchable bool
}

// NewToolbox takes hostedSearch to mean that the client expects the server to find the deferred tools.
func NewToolbox(functions []Function, hostedSearch bool) *Toolbox {
	box := &Toolbox{functions: functions, byName: map[string]Function{}, announced: map[string]bool{}}
	for _, f := range functions {
		box.byName[f.Name] = f
		box.searchable = box.searchable || !f.Deferred && !hostedSearch
	}
	return box
}

// Announce returns the text that stands for a tool_reference block.
func (box *Toolbox) Announce(name string) string {
	f, known := box.byName[name]
	if !known {
		return "The tool " + name + " is not available."
	}
	if box.announced[name] {
		// Describing it each time would let a short request grow into a huge prompt.
		return "The tool " + name + " is described above."
	}
	box.announced[name] = true
	return f.Describe()
}

// Callable returns the tools that the model has been told of. A deferred one that
// nothing could announce, or that tool_choice demands now, is listed with the others.
func (box *Toolbox) Callable(demanded []string) []Function {
	var callable []Function
	for _, f := range box.functions {
		if !box.searchable || !box.announced[f.Name] && slices.Contains(demanded, f.Name) {
			f.Deferred = false
		}
		if !f.Deferred || box.announced[f.Name] {
			callable = append(callable, f)
		}
	}
	return callable
}
