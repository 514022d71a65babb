// Package syntax describes how a model writes reasoning and tool calls, and learns that from its chat template.
//
// A template is its own oracle: it renders probe turns, and what stands around the probes' words is the syntax.
package syntax

// A pattern is text with these holes in it.
const (
	// Name is the tool's name, ID the call's id or number, and Key an argument's name.
	Name = "\x01"
	ID   = "\x02"
	Key  = "\x03"
	// NameInID is an id after its prefix.
	NameInID = Name + ":" + ID
	// holes also has the one for a call's body, which only the learner sees.
	holes = Name + ID + Key + body
	body  = "\x04"
)

// Reply is the syntax of a model's turn: reasoning, then text, then calls. Each may be missing.
type Reply struct {
	// TurnStart is the last mark of the prompt before the model's words.
	TurnStart string
	Reasoning Reasoning
	// TextOpen stands before the text. TextEnding follows it if no call does, and the model may stop anywhere in that.
	TextOpen, TextEnding string
	Calls                Calls
}

// Reasoning has the marks around reasoning.
type Reasoning struct {
	Open, Close string
	// Ending is Close with the white space that the model writes around it.
	Ending string
	// Known is false if the template shows no sign of reasoning, and the marks are only the usual ones.
	Known bool
}

// Calls is written as an opener, Head, the body and Tail; for each further call Next, Head, the body and Tail; and Ending.
type Calls struct {
	// Openers has the template's own first.
	Openers []Opener
	// Head is a pattern that is empty or begins with a hole. Tail is a pattern.
	Head, Tail, Next string
	// IDPrefix is set if the name stands in an id, as in functions.read:0, that the model may cut down to the name.
	// The openers and Next then end with it, and Head begins with NameInID.
	IDPrefix string
	// The model may stop anywhere in Ending.
	Ending string
	// TextAfter means that a turn's text follows its calls.
	TextAfter bool

	// With neither of these, the body is the arguments in JSON.
	Object *Object
	Tagged *Tagged
}

// Opener is the text that begins a turn's calls.
type Opener struct {
	Text  string
	Place Place
}

// Place says where an opener counts. The more ordinary its text, the fewer the places.
type Place int

// Other than Anywhere, the tool must also be a listed one.
const (
	Anywhere Place = iota
	LineStart
	AnswerStart
)

// Object is a body that is one JSON object, with the name and the arguments among its members.
type Object struct {
	// Keys are in the template's order. Those besides NameKey and ArgumentsKey, such as an id, have strings.
	Keys                  []string
	NameKey, ArgumentsKey string
	// Indent is the length of the white space before a key.
	Indent int
}

// Tagged is a body that has, for each argument, KeyOpen, the key, and the value in one of the Forms.
type Tagged struct {
	KeyOpen, Separator string
	// Forms has the longest Open first.
	Forms []Form
	// Quote stands around strings, if any does. A backslash escapes only inside of " and '.
	Quote string
	// Python means that arrays and objects may be written as Python does, and not only as JSON.
	Python bool
	// Item is set if arrays and objects are tags too. It is the key of an array's items.
	Item string
}

// Form is what stands around the values of some types. Close is a pattern.
type Form struct {
	Types       Types
	Open, Close string
}

// Types is a set of JSON's types.
type Types uint8

// A number is an Integer or a Fraction.
const (
	String Types = 1 << iota
	Integer
	Fraction
	Boolean
	Null
	Array
	Members
	AnyType = Members<<1 - 1
)

// Has reports whether the sets share a type.
func (t Types) Has(other Types) bool { return t&other != 0 }

// Shape names the kind of body, for people.
func (c Calls) Shape() string {
	switch {
	case c.Object != nil:
		return "JSON objects"
	case c.Tagged != nil:
		return "tagged arguments"
	}
	return "a name with JSON arguments"
}
