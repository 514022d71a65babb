package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/slots"
)

// eraser is a client whose helpers return how many of a prompt's tokens were cached.
type eraser struct{ testkit.Client }

func serveErasable(t *testing.T, changes ...func(*setup)) eraser {
	return eraser{serve(t, "dense", append(changes, withSlotDir(t.TempDir()))...)}
}

func (c eraser) chat(slot int, messages ...object) int64 {
	defer c.AwaitIdle()
	return c.Call(chatRoute, object{"messages": messages, "max_tokens": 4, "id_slot": slot}).Get("timings.cache_n").Int()
}

func (c eraser) complete(slot int, prompt []int32, seed int) int64 {
	return c.Call("/completion", object{"prompt": prompt, "n_predict": 6, "ignore_eos": true, "id_slot": slot, "seed": seed, "temperature": 5}).Get("timings.cache_n").Int()
}

func (c eraser) erase(slot int) int64 {
	return c.Call(fmt.Sprintf("/slots/%d?action=erase", slot), object{}).Get("n_erased").Int()
}

func someTokens(seed uint64, n int) []int32 { return testkit.Tokens(testkit.Rand(seed), n) }

func TestErasingAShortPromptSparesThoseThatBeginLikeIt(t *testing.T) {
	c, long := serveErasable(t), someTokens(1, 200)
	for _, n := range []int{1, 2, 20} {
		c.complete(1, long, 0)
		c.complete(0, long[:n], 0)
		require.Positive(t, c.erase(0))
		require.EqualValues(t, 199, c.complete(1, long, 0), n)
	}
}

func TestErasingAPlainPromptTakesItsRetriesAndEarlierTurns(t *testing.T) {
	for _, n := range []int{10, 100} {
		c, first := serveErasable(t), someTokens(1, n)
		c.complete(0, first, 1)
		c.complete(0, first, 2)
		if n > 10 {
			c.complete(0, slices.Concat(first, someTokens(2, 50)), 3)
		}
		c.erase(0)
		require.Zero(t, c.complete(0, first, 1), n)
	}
}

// The first two templates have a token before the first message, as do those of most models.
var eraseTemplates = map[string]string{
	"opening token": `<|im_end|>{% for m in messages %}<|im_start|>{{ m.role }}` + "\n" + `{{ m.content }}<|im_end|>{% endfor %}` +
		`{% if add_generation_prompt %}<|im_start|>assistant` + "\n" + `{% endif %}`,
	"no reply opener": `<|im_end|>{% for m in messages %}{% if m.role == 'user' %}<|im_start|>{{ m.content }}<|im_end|>{% else %}{{ m.content }}.{% endif %}{% endfor %}`,
	"chatml":          "chatml",
}

func TestAChatIsAllThatSharesWhatCameBeforeItsFirstReply(t *testing.T) {
	for name, template := range eraseTemplates {
		t.Run(name, func(t *testing.T) {
			c := serveErasable(t, func(s *setup) { s.ChatTemplate = template })
			say := func(seed uint64) object { return message("user", c.Text(seed, 100)) }
			system, yes := message("system", c.Text(1, 100)), message("assistant", "Yes")
			// The one slot is all that these have in common with the chat.
			c.chat(0, system, say(2))
			c.chat(0, system, say(3))
			c.chat(0, system, say(3), yes, say(4))
			c.chat(0, system, say(2))
			c.chat(0, system, say(3), message("assistant", "No"), say(5))
			c.erase(0)
			require.InDelta(t, 110, c.chat(0, system, say(3), yes, say(4)), 20)
			require.Greater(t, c.chat(0, system, say(2)), int64(200))
		})
	}
}

func TestChatsThatShareTheirFirstMessagesAreNotOne(t *testing.T) {
	c := serveErasable(t)
	say := func(seed uint64) object { return message("user", c.Text(seed, 100)) }
	system := message("system", c.Text(1, 100))
	for name, start := range map[string][]object{
		"an agent's context": {system, say(2)},
		"a greeting":         {system, message("assistant", "How can I help?")},
		"an example":         {system, say(3), message("assistant", "Yes")},
	} {
		mine, other := append(slices.Clip(start), say(4)), append(slices.Clip(start), say(5))
		c.chat(0, mine...)
		c.chat(1, other...)
		whole := c.chat(1, other...)
		c.erase(0)
		require.Equal(t, whole, c.chat(1, other...), name)
		require.Less(t, c.chat(0, mine...), whole-90, name)
	}
}

func TestErasingTakesTheTurnsThatHadAnotherSystemPrompt(t *testing.T) {
	for name, slotOfTurn := range map[string][]int{"one slot": {2, 2, 2, 2}, "any slot": {-1, -1, -1, 2}} {
		c := serveErasable(t)
		question, yes := message("user", c.Text(1, 100)), message("assistant", "Yes")
		history := []object{question, yes, message("user", "Why?"), yes, message("user", "How?")}
		turn := func(i int) []object {
			// The last is a retry.
			return append([]object{message("system", fmt.Sprintf("It is 9:0%d.", i))}, history[:min(2*i+1, len(history))]...)
		}
		for i, slot := range slotOfTurn {
			c.chat(slot, turn(i)...)
		}
		c.erase(2)
		for slot := range 4 {
			require.Zero(t, c.Call(fmt.Sprintf("/slots/%d?action=save", slot), file("left")).Get("n_saved").Int(), name)
		}
		require.Zero(t, c.chat(0, turn(0)...), name)
	}
}

func TestNoExplanationQuotesWhatWasErased(t *testing.T) {
	c := serveErasable(t)
	rest := c.Text(1, 200)
	ask := func(slot int, word string) { c.chat(slot, message("system", word+" "+rest), message("user", "Hello")) }
	ask(0, "hunter2")
	ask(1, "one")
	require.Contains(t, c.Call("/cache/requests", nil).Raw, "hunter2")
	c.erase(0)
	ask(1, "hunter3")
	require.NotContains(t, c.Call("/cache/requests", nil).Raw, "hunter2")
}

func TestEraseWaitsForTheSlotsRequest(t *testing.T) {
	c, prompt := serveErasable(t), someTokens(1, 100)
	erased := int64(-1)
	for range c.Stream("/completion", object{"prompt": prompt, "n_predict": 200, "ignore_eos": true, "id_slot": 0, "stream": true}) {
		if erased < 0 {
			erased = c.erase(0)
		}
	}
	require.EqualValues(t, 299, erased)
	require.Zero(t, c.complete(0, prompt, 0))
}

// slowReader is a client who holds up the event that has some words, until resume returns.
type slowReader struct {
	*httptest.ResponseRecorder
	words  string
	resume func()
}

func (r slowReader) Write(data []byte) (int, error) {
	if strings.Contains(string(data), r.words) {
		r.resume()
	}
	return r.ResponseRecorder.Write(data)
}

func TestAResponseThatEndsDuringAnEraseIsErased(t *testing.T) {
	dir := t.TempDir()
	s, c := serveOn(t, Options{Log: slog.New(slog.DiscardHandler), CacheDir: dir, DiskBudget: 256 << 20}, unwrapped,
		withSlotDir(t.TempDir()), func(s *setup) { s.cacheDir = dir })
	erased, erasure := make(chan struct{}), httptest.NewRecorder()
	reader := slowReader{httptest.NewRecorder(), "response.output_item.done", sync.OnceFunc(func() {
		go func() {
			defer close(erased)
			s.ServeHTTP(erasure, httptest.NewRequest(http.MethodPost, "http://localhost/slots/0?action=erase", nil))
		}()
		// An erase that does not wait for the response gets the time to overtake it.
		select {
		case <-erased:
		case <-time.After(500 * time.Millisecond):
		}
	})}
	request := `{"input": "hunter2", "id_slot": 0, "stream": true, "grammar": "root ::= \"Yes.\""}`
	s.ServeHTTP(reader, httptest.NewRequest(http.MethodPost, "http://localhost/v1/responses", strings.NewReader(request)))
	require.Contains(t, reader.Body.String(), reader.words)
	<-erased
	require.Regexp(t, `"n_erased":[1-9]`, erasure.Body.String())

	id := regexp.MustCompile(`resp_\w+`).FindString(reader.Body.String())
	require.NotEmpty(t, id)
	s.Wait()
	require.Equal(t, http.StatusNotFound, statusOf(c, "/v1/responses/"+id, nil), "neither in memory nor on disk")
}

// bulky has each request leave a MiB in its slot, as a long one would.
type bulky struct{ *slots.Scheduler }

func (b bulky) Run(ctx context.Context, r slots.Request, g slots.Generator) (slots.Result, error) {
	result, err := b.Scheduler.Run(ctx, r, g)
	result.Tokens = slices.Grow(result.Tokens, 1<<18)
	return result, err
}

func TestGuestsPushOnlyGuestsSlotsOutOfMemoryAndThoseAreStillErased(t *testing.T) {
	wrap := func(s *slots.Scheduler) scheduler { return bulky{s} }
	_, c := serveOn(t, Options{Log: slog.New(slog.DiscardHandler)}, wrap, withSlotDir(t.TempDir()), func(s *setup) { s.cacheDir = t.TempDir() })
	site := func(n int) eraser { return eraser{with(c, "Host", fmt.Sprintf("site%d.example", n))} }
	holds := func(c eraser, name string) bool {
		return c.Call("/slots/0?action=save", file(name)).Get("n_saved").Int() > 0
	}
	const sites = 10
	owner, prompt := eraser{c}, someTokens(1, 40)
	owner.complete(0, prompt, 0)
	for n := range sites {
		site(n).complete(0, prompt, 0)
	}
	require.Equal(t, []bool{true, false, true}, []bool{holds(owner, "own"), holds(site(0), "first"), holds(site(sites-1), "last")})
	require.EqualValues(t, 45, site(0).erase(0))
	require.Zero(t, site(0).erase(0))
	require.Equal(t, []int64{0, 39, 39}, []int64{site(0).complete(0, prompt, 0), site(1).complete(0, prompt, 0), owner.complete(0, prompt, 0)})
}
