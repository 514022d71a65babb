package explain

import (
	"regexp"
	"slices"
	"strings"

	"simmer/server/internal/chat"
	"simmer/server/internal/volatile"
)

// slack is the most tokens that a healthy request prefills again, such as a generation prompt.
const slack = 32

// finding is a cause, and what it cost.
type finding struct {
	cause Cause
	// message is the index of the message that differs, or -1.
	message int
	// common is how many tokens agree with the earlier request, and reusable how many would have without the cause.
	common, reusable int
	// continues means that the request belongs to the earlier one's conversation.
	continues bool
	// reused means that a change cost next to nothing, since the state after it was kept.
	reused bool
}

// comparison is a request and the nearest earlier one.
type comparison struct {
	old, now *outline
	// recent holds the namespace's requests, newest first.
	recent []*outline
	// sameTurns is the length of the histories' common prefix.
	sameTurns int
}

func diagnose(now *outline, recent []*outline) (finding, *outline) {
	old := nearest(now, recent)
	f := finding{cause: New, message: -1}
	if old != nil {
		f = comparison{old, now, recent, chat.CommonPrefix(old.history, now.history)}.find()
	}
	// A request that was still running may not have computed the prefix in time.
	known := now.Stored
	if old != nil && old.At.Before(now.Admitted) {
		known = max(known, min(f.common, old.Computed, len(now.Tokens)-1))
	}
	healthy := f.cause.isHealthy()
	switch {
	case now.NoCache:
		f.cause = Disabled
	case !healthy && now.isApproximate() && f.reusable-now.Cached-now.Patched <= slack:
		f.cause, f.reused = New, true
		if f.continues {
			f.cause = Append
		}
	case now.Stored-now.Cached > slack && healthy:
		f.cause, f.reusable = NoCheckpoint, known
	case known-max(now.Cached, now.Stored)-now.Patched > max(slack, f.reusable-f.common):
		// More was lost for want of state than to any change in the text.
		f.cause, f.reusable = whyStateIsGone(old, now), max(known, f.reusable)
	case f.cause == New && now.resumesHistory():
		f.cause = Append
	}
	return f, old
}

// whyStateIsGone explains the loss of a prefix that the earlier request had computed.
func whyStateIsGone(old, now *outline) Cause {
	switch {
	case old.Load == now.Load:
		return Evicted
	case old.Layout == now.Layout && now.diskEvicts() && !old.Moved:
		return Evicted
	case old.Model != now.Model:
		return ModelChanged
	default:
		return Unloaded
	}
}

// resumesHistory reports whether the cache held a conversation that is not remembered here, as on another replica.
func (o *outline) resumesHistory() bool {
	at := slices.IndexFunc(o.history, func(t turn) bool { return t.role == chat.Assistant })
	if at < 1 || o.Cached == 0 {
		return false
	}
	texts := strings.Split(o.history[at-1].text, chat.MediaMarker)
	question := strings.TrimSpace(slices.MaxFunc(texts, func(a, b string) int { return len(a) - len(b) }))
	return strings.Contains(o.Text(o.Tokens[:o.Cached]), question[max(0, len(question)-200):])
}

func (c comparison) find() finding {
	old, now := c.old, c.now
	f := finding{message: -1, common: commonTokens(old, now), reusable: min(old.Stable, now.Stable), continues: true}
	historyKept := c.sameTurns == min(len(old.history), len(now.history))
	if !historyKept {
		f.reusable = max(f.common, c.sharedTokens())
	}
	switch {
	case f.common >= min(old.Stable, now.Stable) && f.common > 0:
		f.cause, f.reusable = Append, 0
	case old.isPlain() || now.isPlain():
		f = c.findInPlainText(f)
	case !c.related():
		f = c.findInPreamble(f)
	case old.Weights != now.Weights:
		f.cause = ModelChanged
	case old.Template != now.Template:
		f.cause = TemplateChanged
	case old.tools != now.tools:
		f.cause = c.toolsCause()
	case old.system != now.system:
		f.cause, f.message = c.systemCause(), 0
	case !historyKept:
		f.cause, f.message = c.historyCause(f), now.leading+c.sameTurns
	case f.reusable-now.Cached > slack:
		f.cause = TemplateRewrote
	default:
		f.cause, f.reusable = Append, 0
	}
	return f
}

// sharedTokens estimates how many of the request's tokens are text that the earlier one had too.
func (c comparison) sharedTokens() int {
	shared := c.now.preamble.shared(c.old.preamble) + c.now.body.shared(c.old.body)
	return min(c.old.Stable, c.now.Stable*shared/max(1, c.now.preamble.size()+c.now.body.size()))
}

func (c comparison) preambleShare() float64 {
	return float64(c.now.preamble.shared(c.old.preamble)) / float64(max(1, c.now.preamble.size(), c.old.preamble.size()))
}

func (c comparison) samePreamble() bool {
	return c.old.system == c.now.system && c.old.tools == c.now.tools
}

// related tells a later request of one conversation from the start of another.
func (c comparison) related() bool {
	old, now := c.old, c.now
	switch {
	case c.sameTurns > 0 && old.tools != now.tools && old.system != now.system && c.preambleShare() < 0.1:
		return false // a side request, such as one for a title, under instructions of its own
	case c.sameTurns >= 2:
		return true
	case c.sameTurns == 1 && c.samePreamble():
		// Two chats may open with the same greeting, and part at the reply.
		_, _, rejoins := c.rejoins()
		return min(len(old.history), len(now.history)) == 1 || rejoins || c.isSummary()
	case c.sameTurns == 1:
		const greetingBytes = 20
		alikeInSize := 2*min(len(old.system), len(now.system)) > max(len(old.system), len(now.system))
		return c.preambleShare() > 0.5 || old.system == now.system || alikeInSize && len(now.history[0].text) > greetingBytes
	case len(old.history) == 0 || len(now.history) == 0:
		return false
	default:
		_, _, rejoins := c.rejoins()
		grewFromIt := len(now.history) > len(old.history) && 2*old.body.shared(now.body) > old.body.size()
		return rejoins || grewFromIt || c.isSummary() || now.body.shared(old.body) > 0 && volatile.Differ(old.history[0].text, now.history[0].text)
	}
}

// rejoins finds the first exchange after the difference that both histories have. It returns
// how many of the earlier turns went before it, and how many came in their place.
func (c comparison) rejoins() (removed, added int, ok bool) {
	old, now := c.old.history[c.sameTurns:], c.now.history[c.sameTurns:]
	exchanges := map[[2]turn]int{}
	for i := len(old) - 2; i >= 0; i-- {
		exchanges[[2]turn(old[i:])] = i
	}
	for i := 0; i+1 < len(now); i++ {
		if removed, ok := exchanges[[2]turn(now[i:])]; ok {
			return removed, i, true
		}
	}
	return 0, 0, false
}

var (
	summaryWord      = regexp.MustCompile(`(?i)summary|summari[sz]ed|compacted|résumé|resumen|resumo|riassunto|zusammenfassung|резюме|сводка|摘要|总结|要約|요약`)
	conversationWord = regexp.MustCompile(`(?i)convers|session|so far|previous|earlier|context|summary:|bisher|gespräch|разговор|对话|会話|대화`)
)

// isSummary reports whether a run of turns gave way to a summary: a turn or two before the ones
// that were kept, or one that says it is a summary, or that quotes what the model has just written.
func (c comparison) isSummary() bool {
	const fewestTurns, quoteBytes, headBytes, repliesSearched = 3, 60, 600, 8
	if removed, added, ok := c.rejoins(); ok {
		return removed >= fewestTurns && added >= 1 && added <= 2
	}
	old, now := c.old.history[c.sameTurns:], c.now.history[c.sameTurns:]
	if len(old) < fewestTurns || len(now) > len(old) {
		return false
	}
	return slices.ContainsFunc(now, func(t turn) bool {
		if slices.Contains(old, t) {
			return false
		}
		head := t.text[:min(len(t.text), headBytes)]
		return summaryWord.MatchString(head) && conversationWord.MatchString(head) ||
			t.role != chat.Assistant && slices.ContainsFunc(c.recent[:min(len(c.recent), repliesSearched)], func(earlier *outline) bool {
				return len(earlier.Reply) >= quoteBytes && strings.Contains(t.text, earlier.Reply[:quoteBytes])
			})
	})
}

// findInPreamble explains the start of a conversation, which can only have lost its system prompt and tools.
func (c comparison) findInPreamble(f finding) finding {
	const alike = 0.8
	old, now := c.old, c.now
	f.cause, f.continues = New, false
	if old.Weights != now.Weights || old.Template != now.Template || f.reusable-now.Cached <= slack {
		f.reusable = 0
		return f
	}
	switch {
	case old.tools != now.tools && c.toolsCause() != ToolsChanged:
		f.cause = c.toolsCause()
	case old.tools == now.tools && old.system != now.system && (c.systemCause() == VolatileText || c.preambleShare() > alike):
		f.cause, f.message = c.systemCause(), 0
	default:
		f.reusable = 0
	}
	return f
}

func (c comparison) toolsCause() Cause {
	switch {
	case slices.Equal(c.old.sortedTools, c.now.sortedTools):
		return ToolsReordered
	case slices.Equal(c.old.toolNames, c.now.toolNames) && volatile.Differ(c.old.tools, c.now.tools):
		return VolatileText
	default:
		return ToolsChanged
	}
}

func (c comparison) systemCause() Cause {
	if volatile.Differ(c.old.system, c.now.system) {
		return VolatileText
	}
	return SystemChanged
}

func (c comparison) historyCause(f finding) Cause {
	old, now := c.old.history[c.sameTurns], c.now.history[c.sameTurns]
	lost := f.reusable-c.now.Cached > slack
	switch {
	case c.isSummary():
		return Compacted
	case lost && old.role == now.role && old.images == now.images && volatile.Differ(old.text, now.text):
		return VolatileText
	case !lost && !slices.ContainsFunc(c.old.history[c.sameTurns:], func(t turn) bool { return t.role == chat.Assistant }):
		return Append // only the earlier request's own new input was replaced, as after a side question
	default:
		return HistoryEdited
	}
}

// findInPlainText explains a prompt that has no messages.
func (c comparison) findInPlainText(f finding) finding {
	old, now := c.old.system, c.now.system
	f.reusable = max(f.common, c.sharedTokens())
	switch {
	case f.reusable-f.common <= slack:
		f.cause, f.reusable, f.continues = New, 0, false
	case c.old.Weights != c.now.Weights:
		f.cause = ModelChanged
	case c.old.Template != c.now.Template:
		f.cause = TemplateChanged
	case volatile.Differ(old, throughEnding(now, old)):
		f.cause, f.reusable = VolatileText, min(c.old.Stable, c.now.Stable)
	default:
		f.cause = HistoryEdited
	}
	return f
}

// throughEnding cuts off what text has gained after the ending of earlier.
func throughEnding(text, earlier string) string {
	ending := earlier[max(0, len(earlier)-64):]
	from := max(0, min(len(text), len(earlier))-512)
	if at := strings.Index(text[from:], ending); at >= 0 {
		return text[:from+at+len(ending)]
	}
	return text
}
