package explain

import "simmer/server/internal/volatile"

// Setup is how the server ran a request, as far as that bears on what can be done about a miss.
type Setup struct {
	StabilizesVolatile, StabilizesTools bool
	// DropsReasoning and RefusesCache are --no-reasoning-preserve and --no-cache-prompt.
	DropsReasoning, RefusesCache bool
	// DiskBudget is 0 if the disk tier is off.
	DiskBytes, DiskBudget int64
}

// diskEvicts is true of a disk tier that is full enough to have pushed something out, given that it frees whole blocks.
func (s Setup) diskEvicts() bool { return s.DiskBudget > 0 && s.DiskBytes >= s.DiskBudget/2 }

// advise names only remedies that are not in use yet, and that could have helped.
func advise(f finding, old, now *outline) string {
	// Another conversation's system prompt serves only if nothing but its clock differs.
	canBePinned := f.message == 0 && now.leading > 0 && (f.continues || old != nil && volatile.WithoutClock(old.system) == volatile.WithoutClock(now.system))
	switch {
	case f.reused:
		return "Nothing to change: --cache-reuse kept the cached text after what had changed."
	case f.cause == VolatileText && (now.StabilizesVolatile || !canBePinned):
		return "Move the value that changes to the end of the newest message."
	case f.cause == ToolsReordered && now.StabilizesTools:
		return "Nothing to change: --stabilize tools has sorted them, and keeps this order from now on."
	case f.cause == TemplateRewrote && now.DropsReasoning:
		return "The template renders finished turns differently later: run the server without --no-reasoning-preserve."
	case f.cause == Disabled && now.RefusesCache:
		return "Run the server without --no-cache-prompt, or send cache_prompt: true."
	case f.cause == Evicted && old != nil && old.Moved:
		return "Raise -c and -np: what --cache-reuse has moved is kept only in the pool."
	case f.cause == Unloaded && old.Moved:
		return "What --cache-reuse has moved is never stored: keep the model loaded, or keep earlier text as it was sent."
	case f.cause == Unloaded && old.Layout != now.Layout:
		return "Keep the engine and the flags that shape its state, such as -ctk, -ctv and -fa, the same across loads."
	case f.cause == Unloaded && now.DiskBudget > 0:
		return "Stop the server with SIGTERM and leave its cache folder alone, so that the state is on disk when the model returns."
	default:
		return Advice[f.cause]
	}
}
