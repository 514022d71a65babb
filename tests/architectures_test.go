package tests

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
)

// oddArchitectures have a trait of their own in llama/architectures.txt, or a kind of memory that no test model has.
const oddArchitectures = `^(deepseek4|glm5-next|minimax-m3|cogvlm|exaone4|inkling2|mamba|dream)$`

// generatedVocabulary is the size of the smallest vocabulary of the engine's test models.
const generatedVocabulary = 128

// TestArchitectures serves a tiny model of each architecture, in a process of its own, since the engine may end that.
func TestArchitectures(t *testing.T) {
	var mu sync.Mutex
	served, refused := map[string]bool{}, []string(nil)
	models := generateModels(t)
	t.Run("each", func(t *testing.T) {
		for _, model := range models {
			name := strings.TrimSuffix(filepath.Base(model), ".gguf")
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				reason := sweep(t, model)
				if reason == "" && (testkit.Full() || name == "mamba-dense") {
					sweep(t, model, "--whole-state")
				}
				if reason == "" {
					patchChanges(t, model)
				}
				mu.Lock()
				defer mu.Unlock()
				if reason != "" {
					refused = append(refused, name+": "+reason)
					return
				}
				served[architectureOf(model)] = true
			})
		}
	})
	t.Logf("%d models; %d architectures served; refused:\n%s", len(models), len(served), strings.Join(refused, "\n"))
	require.LessOrEqual(t, len(refused), 10)
	if testkit.Full() {
		assert.ElementsMatch(t, sweptInTable(t), slices.Collect(maps.Keys(served)), "llama/architectures.txt must list those that are served")
	}
}

func generateModels(t *testing.T) []string {
	// With the usual, smaller weights, recurrent layers hardly depend on the prefix.
	args := []string{"--stdev", "0.3"}
	if !testkit.Full() {
		args = append(args, "--arch", oddArchitectures)
	}
	return generateArchitectures(t, args...)
}

func generateArchitectures(t *testing.T, args ...string) []string {
	generator := filepath.Join(os.Getenv("ENGINE_PREFIX"), "bin", "test-llama-archs")
	if _, err := os.Stat(generator); err != nil {
		t.Skip("this engine came without test-llama-archs")
	}
	dir := t.TempDir()
	runIn(t, "", generator, append(args, "--out", dir, "--seed", "1")...)
	models, err := filepath.Glob(filepath.Join(dir, "*.gguf"))
	require.NoError(t, err)
	require.NotEmpty(t, models)
	return models
}

// architectureOf takes a file named ARCHITECTURE-dense.gguf or ARCHITECTURE-moe.gguf.
func architectureOf(model string) string {
	name, _, _ := strings.CutLast(filepath.Base(model), "-")
	return name
}

func sweptInTable(t *testing.T) (names []string) {
	table, err := os.ReadFile(testkit.Path(t, "llama/architectures.txt"))
	require.NoError(t, err)
	for line := range strings.Lines(string(table)) {
		row, _, _ := strings.Cut(line, "#")
		if words := strings.Fields(row); len(words) > 0 && !slices.Contains(words, "encoder") && !slices.Contains(words, "unswept") {
			names = append(names, words[0])
		}
	}
	return names
}

var refusalMessage = regexp.MustCompile(`cannot serve \S+: (.+)`)

// sweep compares each way of coming back to a conversation with a cold run. It returns the reason if the model is refused.
func sweep(t *testing.T, model string, args ...string) (refusal string) {
	// Batches are smaller than the prompts, and the prompts longer than a window.
	args = append([]string{"-m", model, "-c", "1024", "-ub", "48", "-t", "1", "--chat-template", "chatml"}, args...)
	server := spawn(t, simmerBinary(t), t.TempDir(), args)
	if !server.awaitHealth() {
		reason := refusalMessage.FindStringSubmatch(server.log.String())
		require.True(t, reason != nil && server.command.ProcessState.ExitCode() == 1, server.log)
		return reason[1]
	}
	defer func() {
		if t.Failed() {
			t.Log(server.log)
		}
	}()
	require.Regexp(t, "the architecture "+architectureOf(model)+" is cached (in blocks|as whole sequences)", server.log.String())
	require.NotContains(t, server.log.String(), "may be degraded")

	random := testkit.Rand(1)
	first, second := generatedTokens(random, 70), generatedTokens(random, 110)
	c := comparer{t: t, server: server, random: random}
	c.resume("cold", nil, first)
	c.resume("the next turn", first, second)
	trunk := slices.Concat(first, second)
	c.resume("a fork at the tip", trunk, generatedTokens(random, ending))
	c.resume("another at the same place", trunk, generatedTokens(random, ending))
	c.resume("a fork behind the tip", first, generatedTokens(random, ending))
	if architectureOf(model) == "exaone4" && !slices.Contains(args, "--whole-state") {
		c.resume("a fork with no checkpoint, which only the reported window would need", first[:50], generatedTokens(random, ending))
	}
	c.resumeTogether(trunk)
	drafted := c.resumeAfterAReply(trunk)
	// Moved chunks are approximate, but they must not end the process or spoil what follows.
	edited := nextTokenRequest(slices.Concat(first[:30], second), true)
	edited["n_cache_reuse"] = 16
	server.Call("/completion", edited)
	server.Call(chatRoute, object{"messages": []object{message("user", "Hello")}, "max_tokens": 2})
	c.server = server.restart(syscall.SIGTERM)
	c.resume("the tip after a restart", trunk, generatedTokens(random, ending))
	c.resume("behind it after a restart", first, generatedTokens(random, ending))
	t.Logf("%v: hits are at most %.4f of a wrong prefix's effect from a cold run; %d tokens drafted", args[10:], c.worst, drafted)
	return ""
}

// patchChanges has prompts reuse chunks. These models are so sensitive that only the error of a tiny change says much.
func patchChanges(t *testing.T, model string) {
	args, length := []string{"-m", model, "-c", "1024", "-ub", "48", "-t", "1", "--cache-reuse", "16"}, 180
	// Recurrent layers need more text after a change than these models are made for. Learned positions cannot be stretched.
	architecture := architectureOf(model)
	if !slices.Contains([]string{"gpt2", "starcoder", "mpt"}, architecture) {
		args, length = append(args, "--override-kv", architecture+".context_length=int:1024"), 560
	}
	c := comparer{t: t, server: launch(t, simmerBinary(t), t.TempDir(), args), random: testkit.Rand(2)}
	// The engine gives these two a window that is longer than the prompts.
	reuses := !strings.Contains(c.server.log.String(), "--cache-reuse has no effect") && architecture != "llama4" && architecture != "smallthinker"
	old := generatedTokens(c.random, length)
	c.resume("cold", nil, old)
	reuse := func(parts ...[]int32) (share float64) {
		prompt := slices.Concat(append(parts, generatedTokens(c.random, 10))...)
		reply := c.server.Call("/completion", with(nextTokenRequest(prompt, true), object{"n_predict": 2}))
		assert.Equal(t, reuses, reply.Get("timings.cache_n").Int() > int64(length/2), c.server.log)
		share, _ = c.shareOfAWrongPrefix(reply, prompt)
		return share
	}
	share := reuse(old[:20], []int32{old[20] ^ 1}, old[21:])
	t.Logf("reused chunks are %.4f of a wrong prefix's effect from a cold run", share)
	assert.Less(t, share, 0.25)
	reuse(old[:5], old[10:40], generatedTokens(c.random, 8), old[42:]) // some positions empty, and some taken twice
	c.resume("the text that was patched", old, generatedTokens(c.random, ending))
}

func generatedTokens(random *rand.Rand, n int) []int32 {
	tokens := make([]int32, n)
	for i := range tokens {
		tokens[i] = random.Int32N(generatedVocabulary)
	}
	return tokens
}

// comparer judges hits against the effect of a wrong prefix, since rounding differs widely between architectures.
type comparer struct {
	t      *testing.T
	server *process
	random *rand.Rand
	worst  float64
}

const (
	// toleratedShare is how much of a wrong prefix's effect rounding may have.
	toleratedShare = 0.03
	// leastEffect is well above the rounding of a log-probability in a reply.
	leastEffect = 2e-5
	// uncachedTail is how far before a prompt's end its checkpoint may be.
	uncachedTail = 1
	// ending is how many tokens follow a fork, or a wrong prefix. A window or a recurrent layer forgets what is far back.
	ending = 4
)

func nextTokenRequest(prompt any, cached bool) object {
	return object{"prompt": prompt, "n_predict": 1, "n_probs": generatedVocabulary, "temperature": 0, "ignore_eos": true, "cache_prompt": cached}
}

func (c *comparer) resume(what string, known, added []int32) {
	c.judge(what, c.server.Call("/completion", nextTokenRequest(slices.Concat(known, added), true)), known, added)
}

// resumeTogether has several sequences take one prefix at once, and share batches.
func (c *comparer) resumeTogether(known []int32) {
	var endings, prompts [][]int32
	for i := range 3 {
		endings = append(endings, generatedTokens(c.random, ending+i))
		prompts = append(prompts, slices.Concat(known, endings[i]))
	}
	replies := c.server.Call("/completion", nextTokenRequest(prompts, true)).Array()
	require.Len(c.t, replies, len(prompts))
	for i, reply := range replies {
		c.judge(fmt.Sprint("fork ", i, " of several at once"), reply, known, endings[i])
	}
}

// resumeAfterAReply has a reply repeat itself with a few breaks, so that drafts are made and taken back.
func (c *comparer) resumeAfterAReply(known []int32) (drafted int64) {
	prompt := slices.Concat(known, generatedTokens(c.random, ending))
	reply := c.server.Call("/completion", object{
		"prompt": prompt, "n_predict": 40, "seed": 1, "temperature": 1, "return_tokens": true, "ignore_eos": true,
		"logit_bias": [][]int{{50, 102}, {51, 100}},
	})
	for _, token := range reply.Get("tokens").Array() {
		prompt = append(prompt, int32(token.Int()))
	}
	require.Len(c.t, prompt, len(known)+ending+40)
	c.resume("the turn after a reply", prompt, generatedTokens(c.random, ending))
	return reply.Get("timings.draft_n").Int()
}

// shareOfAWrongPrefix is a reply's distance from a cold run over the effect of a wrong prefix.
func (c *comparer) shareOfAWrongPrefix(reply gjson.Result, prompt []int32) (share, effect float64) {
	cold := func(prompt []int32) gjson.Result {
		return c.server.Call("/completion", nextTokenRequest(prompt, false))
	}
	want := cold(prompt)
	wrong := slices.Concat(generatedTokens(c.random, len(prompt)-ending), prompt[len(prompt)-ending:])
	effect = logprobDistance(c.t, want, cold(wrong))
	return logprobDistance(c.t, want, reply) / effect, effect
}

func (c *comparer) judge(what string, reply gjson.Result, known, added []int32) {
	share, effect := c.shareOfAWrongPrefix(reply, slices.Concat(known, added))
	require.Greater(c.t, effect, leastEffect, "%s: this model cannot show a wrong prefix", what)
	c.worst = max(c.worst, share)
	assert.Less(c.t, share, toleratedShare, "%s; a wrong prefix moves a log-probability by %g", what, effect)
	assert.GreaterOrEqual(c.t, int(reply.Get("timings.cache_n").Int()), len(known)-uncachedTail, "%s came back cold", what)
}

// logprobDistance is the most that two replies differ on a token which both list.
func logprobDistance(t *testing.T, a, b gjson.Result) (largest float64) {
	listed := map[int64]float64{}
	for _, token := range a.Get(topLogprobs).Array() {
		listed[token.Get("id").Int()] = token.Get("logprob").Float()
	}
	compared := 0
	for _, token := range b.Get(topLogprobs).Array() {
		if logprob, found := listed[token.Get("id").Int()]; found {
			largest, compared = max(largest, math.Abs(logprob-token.Get("logprob").Float())), compared+1
		}
	}
	require.Positive(t, compared)
	return largest
}
