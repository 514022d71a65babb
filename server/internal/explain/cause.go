package explain

// Cause is what decided how much of a request was cached.
type Cause string

// Append and New are healthy.
const (
	Append          Cause = "append"
	New             Cause = "new"
	VolatileText    Cause = "volatile_text"
	SystemChanged   Cause = "system_changed"
	ToolsReordered  Cause = "tools_reordered"
	ToolsChanged    Cause = "tools_changed"
	HistoryEdited   Cause = "history_edited"
	Compacted       Cause = "compacted"
	TemplateChanged Cause = "template_changed"
	TemplateRewrote Cause = "template_rewrote"
	ModelChanged    Cause = "model_changed"
	Evicted         Cause = "evicted"
	Unloaded        Cause = "unloaded"
	NoCheckpoint    Cause = "no_checkpoint"
	Disabled        Cause = "disabled"
)

func (c Cause) isHealthy() bool { return c == Append || c == New }

// Advice has one sentence for each cause, as it suits a server with the default flags.
var Advice = map[Cause]string{
	Append:          "Nothing to change: only new input was prefilled.",
	New:             "Nothing to change: this starts a conversation.",
	VolatileText:    "Move the value that changes to the end of the newest message, or run the server with --stabilize volatile.",
	SystemChanged:   "Keep the system prompt fixed through a conversation, and add new instructions as a message at the end.",
	ToolsReordered:  "Send tools and their schemas' keys in a fixed order, or run the server with --stabilize tools.",
	ToolsChanged:    "Keep the list of tools fixed through a conversation, and restrict calls with tool_choice instead.",
	HistoryEdited:   "Leave earlier messages as they were sent, or change many at once and rarely.",
	Compacted:       "Compact as rarely as the context allows, and keep the system prompt and tools as they were.",
	TemplateChanged: "Keep chat_template_kwargs and the reasoning settings fixed through a conversation.",
	TemplateRewrote: "The template renders finished turns differently later: if it has an option to keep them as they were, set it in chat_template_kwargs.",
	ModelChanged:    "Keep a conversation on one model, since each has its own cache.",
	Evicted:         "Raise --cache-ram or --cache-disk, so that this conversation stays cached.",
	Unloaded:        "Turn the disk tier on with --cache-disk, or keep the model loaded: only that tier outlasts sleep and an unload.",
	NoCheckpoint:    "This model resumes only at checkpoints: branch at the start of a message, and leave room for them in --cache-ram.",
	Disabled:        "Leave out cache_prompt: false.",
}
