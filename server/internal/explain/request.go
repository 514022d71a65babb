// Package explain says why a request missed the cache, by comparing it with the nearest earlier one.
package explain

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json/jsontext"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"simmer/llama"
	"simmer/server/internal/archive"
	"simmer/server/internal/chat"
)

// Request is a request whose reply has ended.
type Request struct {
	// Its Tenant may see the explanation, and only requests of one Namespace are compared.
	archive.Owner
	// Person is the name under which the request is logged and counted.
	Person string
	// Model is a name. Weights stands for the model's file and adapters, under any name.
	Model, Weights string
	// Load differs each time that a model is loaded, and Layout if state of the one load cannot serve the other.
	Load, Layout string
	Setup
	// Template stands for the template and its options. It is empty for a plain completion.
	Template string
	// Conversation has no messages for a plain completion.
	Conversation chat.Conversation
	Reply        string
	Tokens       []int32
	// Stable is how many of the tokens the next turn should repeat: all but the generation prompt.
	Stable int
	// Text turns this model's tokens into text.
	Text func([]int32) string

	NoCache bool
	// Cached tokens were not prefilled, Stored ones had their blocks at hand, and Computed ones have state now.
	Cached, Stored, Computed int
	Generated                int
	Tier                     string
	// These are as in slots.Result. Of Base the opening is enough.
	Moved   bool
	Patched int
	Base    []int32
	// Admitted is when the request got its slot, and At when it ended.
	Admitted, At time.Time
	// QueueTime runs until the request had a slot, and PromptTime from there to its first token.
	QueueTime, PromptTime time.Duration
	// SecondsPerToken is the current cost of prefill, or 0 if it is not known.
	SecondsPerToken float64
}

func (r *Request) isApproximate() bool { return r.Moved || r.Patched > 0 }

// cachedAs returns the tokens by which an erase finds the request.
func (r *Request) cachedAs() []int32 {
	if r.Base != nil {
		return r.Base
	}
	return r.Tokens
}

// bytes is about what a request keeps in memory until it is explained.
func (r *Request) bytes() int {
	const requestBytes, partBytes = 8 << 10, 128
	bytes := requestBytes + len(r.Reply) + 4*(cap(r.Tokens)+cap(r.Base))
	for _, m := range r.Conversation.Messages {
		bytes += partBytes + len(m.Text) + len(m.Reasoning) + len(m.CallID)
		for _, call := range m.Calls {
			bytes += partBytes + len(call.ID) + len(call.Name) + len(call.Arguments)
		}
	}
	for _, tool := range r.Conversation.Tools {
		bytes += partBytes + len(tool.Name) + len(tool.Description) + len(tool.Parameters)
	}
	return bytes
}

// compared returns a conversation without its variables, its schema and the files of its images.
func compared(c chat.Conversation) chat.Conversation {
	messages := slices.Clone(c.Messages)
	for i := range messages {
		messages[i].Images = slices.Clone(messages[i].Images)
		for j, image := range messages[i].Images {
			messages[i].Images[j] = chat.Image{Prompt: chat.Prompt{Tokens: image.Prompt.Tokens}}
		}
	}
	return chat.Conversation{Messages: messages, Tools: c.Tools}
}

// outline is a request, cut into the parts that are compared.
type outline struct {
	*Request
	// system is the leading system messages as one text, and history the others.
	system  string
	history []turn
	// leading is the number of messages in system.
	leading int
	// tools is the text of all tools, and sortedTools that of each with order taken out.
	tools                  string
	sortedTools, toolNames []string
	// preamble and body hold the size of each chunk, by its hash.
	preamble, body chunks

	// opening is the text of the first tokens. A remembered outline has no Text, which would keep an unloaded model's vocabulary.
	opening string

	// inMemoryOnly is set once it is remembered, if its text is not to be written.
	inMemoryOnly bool

	lineage          lineage
	id, conversation int
	bytes            int
}

type turn struct {
	role                   chat.Role
	text, reasoning, calls string
	// images is a hash of their tokens.
	images uint64
}

func newOutline(r *Request) *outline {
	o := &outline{Request: r}
	var rest []chat.Message
	o.system, rest = chat.SplitSystem(r.Conversation.Messages)
	o.leading = len(r.Conversation.Messages) - len(rest)
	for _, m := range rest {
		t := turn{role: m.Role, text: chat.Readable(m.Text), reasoning: m.Reasoning}
		for _, image := range m.Images {
			sum := sha256.Sum256(fmt.Append(nil, t.images, image.Prompt.Tokens))
			t.images = binary.LittleEndian.Uint64(sum[:])
		}
		for _, call := range m.Calls {
			t.calls += call.Name + formatted(jsontext.Value(call.Arguments))
		}
		o.history = append(o.history, t)
	}
	if o.isPlain() {
		o.system = o.text(r.Tokens)
	}
	var listed, sorted []string
	for _, tool := range r.Conversation.Tools {
		if !tool.Deferred {
			head := tool.Name + "\n" + tool.Description + "\n"
			listed, sorted = append(listed, head+formatted(tool.Parameters)), append(sorted, head+formatted(tool.Parameters, jsontext.ReorderRawObjects(true)))
			o.toolNames = append(o.toolNames, tool.Name)
		}
	}
	slices.Sort(sorted)
	o.tools, o.sortedTools = strings.Join(listed, "\n"), sorted
	o.cut()
	o.opening = o.text(o.Tokens[:min(len(o.Tokens), tokensAfter)])

	r.Conversation = chat.Conversation{}
	return o
}

// cut fills in the chunks.
func (o *outline) cut() {
	o.preamble, o.body = chunks{}, chunks{}
	for _, text := range append([]string{o.system}, o.sortedTools...) {
		o.preamble.add(text)
	}
	for _, t := range o.history {
		for _, text := range []string{t.text, t.reasoning, t.calls} {
			o.body.add(text)
		}
	}
}

// detach readies an outline to be remembered. It copies each text, which may be a part of a far larger one, and counts the bytes.
func (o *outline) detach() {
	const outlineBytes, turnBytes, nameBytes, chunkBytes = 1664, 72, 32, 40
	o.Text, o.ModelHash = nil, nil
	o.bytes = outlineBytes + 4*(cap(o.Tokens)+cap(o.Base)) + turnBytes*cap(o.history) + nameBytes*cap(o.toolNames) + chunkBytes*(len(o.preamble)+len(o.body))
	keep := func(texts ...*string) {
		for _, text := range texts {
			*text = strings.Clone(*text)
			o.bytes += len(*text)
		}
	}
	keep(&o.Model, &o.Template, &o.Reply, &o.opening, &o.system, &o.tools)
	for i := range o.history {
		keep(&o.history[i].text, &o.history[i].reasoning, &o.history[i].calls)
	}
	for i := range o.toolNames {
		keep(&o.toolNames[i], &o.sortedTools[i])
	}
}

func (o *outline) isPlain() bool { return o.Template == "" }

// text spells tokens out. An image shows as a few digits of its hash, so that two are told apart.
func (o *outline) text(tokens []int32) string {
	var text strings.Builder
	for {
		at := slices.IndexFunc(tokens, llama.IsImageToken)
		if at < 0 {
			return text.String() + o.Text(tokens)
		}
		fmt.Fprintf(&text, "%s[image %04x]", o.Text(tokens[:at]), uint16(tokens[at]))
		for tokens = tokens[at:]; len(tokens) > 0 && llama.IsImageToken(tokens[0]); {
			tokens = tokens[1:]
		}
	}
}

// messageAt returns the index of the first message whose text is not all before a token, or -1.
func (o *outline) messageAt(token int) int {
	if o.isPlain() {
		return -1
	}
	rest := o.text(o.Tokens[:token])
	for i, t := range slices.Insert(slices.Clone(o.history), 0, turn{text: o.system}) {
		// Templates trim text and escape it in JSON, which the end of its last line mostly survives.
		for text := range strings.SplitSeq(t.text, chat.MediaMarker) {
			text = strings.TrimSpace(text)
			ending := text[max(strings.LastIndexAny(text, "\n\"\\")+1, len(text)-64):]
			var found bool
			if _, rest, found = strings.Cut(rest, ending); !found {
				return max(0, o.leading+i-1)
			}
		}
	}
	return -1
}

func formatted(schema jsontext.Value, options ...jsontext.Options) string {
	value := jsontext.Value(bytes.Clone(schema))
	_ = value.Format(options...) // what is no JSON stays as it is
	return string(value)
}

// chunks is a set of pieces of text. They are cut where the content says, so that two
// texts share most of them however they differ at the start.
type chunks map[uint64]int32

var chunkSeed = maphash.MakeSeed()

func (c chunks) add(text string) {
	const shortest, longest, cutBits = 32, 1024, 7
	var rolling uint32
	start := 0
	for i := range len(text) {
		rolling = rolling<<1 + uint32(text[i])*0x9e3779b1
		if n := i + 1 - start; n >= shortest && rolling>>(32-cutBits) == 0 || n == longest || i == len(text)-1 {
			c[maphash.String(chunkSeed, text[start:i+1])] = int32(n)
			start = i + 1
		}
	}
}

func (c chunks) size() int { return c.shared(c) }

// shared returns the bytes that are in both sets.
func (c chunks) shared(other chunks) int {
	total := 0
	for hash := range c {
		total += int(other[hash])
	}
	return total
}
