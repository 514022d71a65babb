package generate

import (
	"strings"
	"time"

	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/output"
	"simmer/slots"
)

// generator is the half of a generation that runs on the scheduler's goroutine. It decides
// there when to stop, and queues its events, so that a slow client holds up no one.
type generator struct {
	vocab   *llama.Vocab
	sampler *llama.Sampler
	params  Params
	prompt  chat.Prompt
	filter  textFilter
	lines   lineLimits
	// reader is nil for a plain completion.
	reader *replyReader
	// special spells every control token out.
	special bool
	task    *Task
	// limit is the most tokens that the request allows, and room the most that the context does.
	limit, room int
	// These are read once the scheduler is done.
	begunAt, firstTokenAt time.Time
	cached, generated     int
	stop                  StopReason
	stopString            string
	// rawText is the reply before it is parsed, for a verbose request.
	rawText strings.Builder

	// odds are the last token's.
	odds   []odds
	events *eventQueue
}

func (g *generator) Begin(cached int) {
	g.begunAt, g.cached = time.Now(), g.prompt.SizeOf(cached)
	g.task.Cached.Store(int64(g.cached))
	g.events.put(Event{Kind: Begun, Cached: g.cached})
	if g.params.Stream && g.params.ReturnProgress {
		g.reportProgress(cached)
	}
}

func (g *generator) reportProgress(tokens int) {
	tokens = max(g.prompt.SizeOf(tokens), g.cached)
	progress := &Progress{Total: g.prompt.Size(), Cached: g.cached, Processed: tokens, TimeMS: time.Since(g.begunAt).Milliseconds()}
	g.events.put(Event{Kind: Prefilled, Progress: progress, Timings: g.timingsSoFar(tokens)})
}

func (g *generator) Next(logits []float32) (llama.Token, bool, error) {
	if g.limit == 0 {
		return llama.NoToken, false, nil
	}
	token, err := g.pick(logits)
	if err != nil {
		if g.params.Grammar != "" {
			err = fault.Invalid("%v", err)
		}
		return llama.NoToken, false, err
	}
	if g.generated++; g.generated == 1 {
		g.firstTokenAt = time.Now()
	}
	event := Event{Kind: Generated, Token: token, Timings: g.timingsSoFar(g.prompt.Size()), left: min(g.limit, g.room) - g.generated}
	if g.params.Logprobs {
		g.odds = appendOdds(g.odds[:0], g.sampler, logits, token, &g.params)
		event.odds = g.odds
	}
	if g.vocab.EndsGeneration(token) {
		g.stop = StopEndOfTurn
	}
	if g.spellsOut(token) {
		piece := g.vocab.Piece(token)
		if g.reader != nil {
			g.filter.pass(g.reader.beforeAnswer(piece))
		}
		if event.Text, g.stopString = g.filter.push(piece); g.stopString != "" {
			g.stop = StopString
		}
	}
	last := g.stop != StopLimit || event.left == 0
	if last {
		event.Text += g.filter.flush()
	}
	var cut bool
	if event.Text, cut = g.lines.push(event.Text, g.firstTokenAt); cut {
		g.stop, g.stopString, last = StopLimit, "", true
	}
	if g.params.Verbose {
		g.rawText.WriteString(event.Text)
	}
	if g.reader != nil {
		event.parts = g.read(event.Text, last)
	}
	g.task.note(g.generated, g.lines.hasNewLine)
	switch unread := g.events.put(event); {
	case g.params.gathered != nil && g.params.gathered.Add(int64(event.entries())) > maxHeldEntries:
		return llama.NoToken, false, errReplyTooLarge
	case unread > maxHeldEntries:
		return llama.NoToken, false, errClientTooSlow
	}
	return token, g.stop == StopLimit && !cut && g.generated < g.limit, nil
}

// spellsOut reports whether a token is a part of the text. A grammar takes a control token by its spelling, so then it must be.
func (g *generator) spellsOut(token llama.Token) bool {
	switch {
	case g.vocab.EndsGeneration(token):
		return g.special && (g.reader == nil || !g.reader.inCall)
	case g.special || !g.vocab.IsControl(token):
		return true
	case g.reader == nil:
		return g.params.Grammar != ""
	}
	return g.reader.verbatim || g.reader.inCall || g.reader.format.Uses(g.vocab.Piece(token))
}

// timingsSoFar returns nil unless the request wants them with each token.
func (g *generator) timingsSoFar(promptTokens int) *Timings {
	if !g.params.TimingsPerToken {
		return nil
	}
	s := Summary{PromptTokens: promptTokens, Generated: g.generated}
	s.Cached = g.cached
	if promptTokens > g.cached {
		s.PromptTime = time.Since(g.begunAt)
	}
	if g.generated > 0 {
		s.PromptTime, s.GenerateTime = g.firstTokenAt.Sub(g.begunAt), time.Since(g.firstTokenAt)
	}
	return new(s.Timings())
}

func (g *generator) summary(result slots.Result) Summary {
	s := Summary{
		Result: result, cachedPositions: result.Cached, PromptTokens: g.prompt.Size(), Generated: g.generated,
		Stop: g.stop, StopString: g.stopString, HasNewLine: g.lines.hasNewLine, begun: !g.begunAt.IsZero(),
		Prompt: g.prompt.Tokens, RawText: g.rawText.String(),
	}
	s.Cached = g.prompt.SizeOf(result.Cached)
	return s
}

func (g *generator) pick(logits []float32) (llama.Token, error) {
	if token, forced := g.force(); forced {
		return token, nil
	}
	token, err := g.sampler.Sample(logits)
	if err == nil && g.reader != nil && g.vocab.EndsGeneration(token) && g.reader.closeForAnswer(g.vocab) {
		if closing, forced := g.force(); forced {
			return closing, nil
		}
	}
	return token, err
}

// force takes the next token that closes reasoning, if one is due. A request's own grammar may forbid it, and then wins.
func (g *generator) force() (llama.Token, bool) {
	if g.reader == nil || !g.filter.betweenCharacters() {
		return llama.NoToken, false
	}
	token, due := g.reader.forcedToken(g.vocab)
	return token, due && g.sampler.Force(token) == nil
}

func (g *generator) read(text string, last bool) []output.Event {
	parts := g.reader.push(text)
	if last {
		parts = g.reader.finish(parts, g.stop != StopEndOfTurn)
	}
	return parts
}
