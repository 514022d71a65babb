package output

import (
	"regexp"
	"slices"
)

// openCall is a call between its name and its end.
type openCall struct {
	schema toolSchema
	// closing is what the arguments lack to be a JSON object.
	closing string
	// given holds the arguments that came one by one.
	given map[string]bool
	// complete says that only closing syntax is missing.
	complete bool
}

// identifier starts as a trigger's name does. What else follows an opener, the grammar has let pass as prose.
var identifier = regexp.MustCompile(`^\w[\pL\pN_.:/-]*$`)

func (p *Parser) toolIndex(name string) int {
	return slices.IndexFunc(p.options.Tools, func(tool Tool) bool { return tool.Name == name })
}

func (p *Parser) toolNames() (names []string) {
	for _, tool := range p.options.Tools {
		names = append(names, tool.Name)
	}
	return names
}

// startCall takes any plausible name: the client's answer to an unknown one lets the model correct itself.
func (p *Parser) startCall(name string) bool {
	call := &openCall{schema: newToolSchema(nil), closing: "{}", given: map[string]bool{}}
	if i := p.toolIndex(name); i >= 0 {
		call.schema = newToolSchema(p.options.Tools[i].Parameters)
	} else if !identifier.MatchString(name) {
		return false
	}
	p.call, p.inReasoning = call, false
	p.separate()
	p.emit(CallStart, name)
	return true
}

// startListedCall is for syntax that is too ordinary to prove a call.
func (p *Parser) startListedCall(name string) bool {
	return p.toolIndex(name) >= 0 && p.startCall(name)
}

func (p *Parser) emitArguments(fragment string) { p.emit(CallArguments, fragment) }

// startArgument emits a key. Its value must follow.
func (p *Parser) startArgument(key string) {
	lead := ","
	if len(p.call.given) == 0 {
		lead = "{"
	}
	p.call.given[key], p.call.closing = true, "}"
	p.emitArguments(lead + quote(key) + ":")
}

func (p *Parser) endArguments() status {
	p.call.complete = true
	return done
}

// finishCall ends a call that lacks only closing syntax, unless a limit cut it off.
func (p *Parser) finishCall(cutOff bool) {
	if p.call != nil && p.call.complete && !cutOff {
		p.at = len(p.text)
		p.endCall()
	}
}

func (p *Parser) endCall() status {
	p.emitArguments(p.call.closing)
	p.emit(CallEnd, "")
	p.call = nil
	p.claim()
	return done
}
