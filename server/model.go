package server

import (
	"cmp"
	"encoding/json/jsontext"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"simmer/llama"
	"simmer/server/internal/adapter"
	"simmer/server/internal/chat"
	"simmer/server/internal/generate"
	"simmer/slots"
)

// Model is a model to serve, and the defaults for its requests.
type Model struct {
	Path string
	// Names are what clients call the model. The default is the name of its file.
	Names []string
	// Tags are listed with the model, and mean nothing to the server.
	Tags      []string
	Model     *llama.Model
	Scheduler *slots.Scheduler
	// ChatTemplate replaces the model's own.
	ChatTemplate string
	// NoJinja takes the format built into llama.cpp that the template resembles.
	NoJinja bool
	// TemplateVariables is a JSON object of variables for the template, or empty.
	TemplateVariables string
	Sampling          llama.Sampling
	// MaxTokens limits a reply whose request has no limit; 0 or less means none.
	MaxTokens     int
	NoCachePrompt bool
	CacheReuse    int
	NoIdlePrefill bool
	// ReasoningFormat is as llama-server's --reasoning-format.
	ReasoningFormat string
	// ReasoningBudget is the most tokens of reasoning; nil means no limit.
	ReasoningBudget *int
	// NoReasoning turns reasoning off for requests that do not ask for it.
	NoReasoning bool
	// ReasoningBudgetMessage is written at the end of reasoning that the budget cuts off.
	ReasoningBudgetMessage string
	// ReasoningEffort is for requests that name none, or empty.
	ReasoningEffort string
	// NoPreserveReasoning has templates drop the reasoning of earlier turns, unless TemplateVariables says otherwise.
	NoPreserveReasoning bool
	// PingInterval is the longest that a stream stays silent; 0 takes the default, and less means no limit.
	PingInterval time.Duration
	// Verbose is the default of a request's verbose field.
	Verbose bool
	// Stop and JSONSchema are for requests that have none.
	Stop       []string
	JSONSchema string
	// NoPrefillAssistant takes a last assistant message as finished, rather than as the start of the reply.
	NoPrefillAssistant bool
	// SkipChatParsing leaves reasoning and tool calls in the text.
	SkipChatParsing bool
	// Special spells control tokens out in replies.
	Special bool
	// SPMInfill puts the suffix before the prefix in /infill.
	SPMInfill bool
	// InfillSize is the most tokens of prefix and suffix together; 0 means 2048.
	InfillSize int
	Media      Media
	Embedding  Embedding
	// Adapters are numbered in this order, LoRA adapters and control vectors apart.
	Adapters []Adapter
	// ContextShift lets a reply go on when the context is full, keeping the first Keep tokens; -1 keeps the prompt.
	ContextShift bool
	Keep         int
	// DraftTypes is what status routes say of the scheduler's drafting. It is empty for none.
	DraftTypes string
	// Pins are the prefixes to keep for all keys.
	Pins []PinFile
	// SlotDir is the folder for saved slots, if any.
	SlotDir string
	// StabilizeTools and StabilizeVolatile change what the model sees, to keep its prefix. docs/misses.md says how.
	StabilizeTools, StabilizeVolatile bool
}

// Adapter is a LoRA adapter or a control vector, with its scale for requests that give none.
type Adapter struct {
	Adapter *llama.Adapter
	Path    string
	Scale   float32
}

// defaultPingInterval is within the shortest time-out of an agent or a proxy.
const defaultPingInterval = 20 * time.Second

// Variables returns TemplateVariables, with those that other fields stand for. If it is no object, the template says so.
func (m Model) Variables() string {
	given := gjson.Parse(cmp.Or(m.TemplateVariables, "{}"))
	if !m.NoPreserveReasoning || !given.IsObject() || given.Get("preserve_reasoning").Exists() {
		return m.TemplateVariables
	}
	variables, _ := sjson.Set(given.Raw, "preserve_reasoning", false) // it fails only on a bad path
	return variables
}

func (m Model) defaults() generate.Params {
	return generate.Params{
		Sampling: m.Sampling, MaxTokens: cmp.Or(max(m.MaxTokens, 0), -1), CachePrompt: !m.NoCachePrompt, CacheReuse: m.CacheReuse,
		ReasoningFormat: m.ReasoningFormat, ReasoningBudget: *cmp.Or(m.ReasoningBudget, new(-1)), DefaultEffort: m.ReasoningEffort,
		NoReasoning: m.NoReasoning || m.ReasoningEffort == chat.NoEffort, Verbose: m.Verbose,
		Placement: adapter.Placement{SlotID: -1, Keep: m.Keep}, DraftTypes: m.DraftTypes,
		ReasoningBudgetMessage: m.ReasoningBudgetMessage, Stop: m.Stop, JSONSchema: jsontext.Value(m.JSONSchema),
	}
}

// Media says how a model takes images.
type Media struct {
	// Projector is nil if it takes none.
	Projector *llama.Projector
	// Dir is the folder that file:// URLs are relative to. Without one they are refused.
	Dir string
	// Hosts are the only ones that images are fetched from. Each is a name, a name with a port, or * for any.
	Hosts []string
}
