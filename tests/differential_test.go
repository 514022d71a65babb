package tests

import (
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// These patterns match a route, a space and a field's path, with # for each index.

// notDeterministic are names made up at random, times, and which of the free slots was taken.
var notDeterministic = regexp.MustCompile(
	` (#\.)?id$|(message|response|item|output\.#|tool_calls\.#)\.id$|item_id$|created(_at)?$|completed_at$|_ms$|per_second$|id_slot$|id_task$|media_marker$`)

// differentValues are those that differ on purpose, in any reply.
var differentValues = []*regexp.Regexp{
	// For the defaults, llama-server shows two values that its requests do not get.
	regexp.MustCompile(`^/props .*params\.(stream|reasoning_format)$`),
	// Simmer lists the adapters that apply, and llama-server those that the request named.
	regexp.MustCompile(`\.lora$`),
	// Simmer drafts by default.
	regexp.MustCompile(`speculative(\\?\.types)?$`),
	// Simmer always serves its metrics.
	regexp.MustCompile(`endpoint_metrics$`),
	// llama-server's /v1/messages ignores cache_prompt.
	regexp.MustCompile(`^/v1/messages .*usage\.(cache_read_)?input_tokens$`),
	// Simmer names itself, and words its errors itself.
	regexp.MustCompile(`(owned_by|error\.message)$`),
}

// summedUsage is for requests with several prompts, of which llama-server counts only the first.
var summedUsage = regexp.MustCompile(`usage\.`)

// tokenCounts is for replies that a grammar dictates: the tiny model has no preference among the ways to spell them.
var tokenCounts = regexp.MustCompile(`(tokens_(predicted|cached)|predicted_n|(completion|total)_tokens)$`)

// chatSettings describe how llama-server parses a chat reply, which Simmer does by other means.
var chatSettings = regexp.MustCompile(`generation_settings\.(chat_format|generation_prompt)$`)

func scripted(text string) object {
	return object{"grammar": `root ::= "` + text + `"`, "max_tokens": 40}
}

func with(base object, more object) object {
	merged := maps.Clone(base)
	maps.Copy(merged, more)
	return merged
}

// repeatable is greedy, and cold, since the two caches differ by design.
var repeatable = object{"temperature": 0, "max_tokens": 3, "cache_prompt": false}

// fimTokens makes ordinary tokens those for filling in the middle.
const fimTokens = "tokenizer.ggml.fim_pre_token_id=int:300,tokenizer.ggml.fim_suf_token_id=int:301,tokenizer.ggml.fim_mid_token_id=int:302"

func TestEveryRouteAnswersAsLlamaServerDoes(t *testing.T) {
	c := &comparison{t: t, found: map[string]bool{}}
	p := c.start("dense", "-c", "1024", "--metrics")
	p.compareStatus()
	p.compareTokenizing()
	p.compareCompletions()
	p.compareChat()
	p.compareErrors()

	p = c.start("dense", "-c", "1024", "-np", "1", "-b", "128", "--override-kv", fimTokens, "--props", "--slot-save-path", ownFolder,
		"--lora", testkit.LoRA(t, "llama", 1), "--chat-template-file", testkit.Path(t, "tests/testdata/calls.jinja"))
	p.compareInfill()
	p.compareState()
	p.compareReasoningAndCalls()
	c.start("dense", "-c", "1024", "-b", "128", "--spm-infill", "--special", "--no-slots", "--no-prefill-assistant", "--override-kv",
		fimTokens+",tokenizer.ggml.fim_rep_token_id=int:303,tokenizer.ggml.fim_sep_token_id=int:304,tokenizer.ggml.add_bos_token=bool:true").compareSwitches()
	c.compareEncoders()
	c.compareCatalogs()
	c.requireShare(0.995)
}

func (p pair) compareStatus() {
	for _, path := range []string{"/health", "/v1/health", "/models", "/v1/models", "/props", "/slots", "/slots?fail_on_no_slot=1", "/lora-adapters", "/metrics"} {
		p.compare(path, nil)
	}
}

func (p pair) compareTokenizing() {
	const text = "héllo 世界<|im_end|>"
	for _, body := range []object{
		{}, {"content": text}, {"content": text, "parse_special": false, "add_special": true},
		{"content": text, "with_pieces": true}, {"content": []any{"a", 300, "b"}},
	} {
		p.compare("/tokenize", body)
	}
	p.compare("/detokenize", object{})
	p.compare("/detokenize", object{"tokens": p.simmer.Tokenize(text)})
}

// compareBothWays is streamed and not.
func (p pair) compareBothWays(path string, body object, differs ...*regexp.Regexp) {
	p.t.Helper()
	p.compare(path, with(repeatable, body), differs...)
	p.compare(path, with(with(repeatable, body), object{"stream": true}), differs...)
}

func (p pair) compareCompletions() {
	const prompt = "hello that"
	for _, body := range []object{
		{"return_tokens": true, "n_probs": 2},
		{"return_progress": true, "timings_per_token": true},
		{"temperature": 1, "seed": 5, "top_k": 3, "n_probs": 2, "post_sampling_probs": true},
		{"stop": []string{"pt", "local"}, "samplers": "kt", "repeat_last_n": 8, "logit_bias": [][]any{{5, 1}, {6, false}}},
		{"response_fields": []string{"content", "generation_settings/n_predict", "timings/prompt_n", "unknown", "content/unknown"}},
		{"prompt": []any{300, " that", 400}},
		{"prompt": []string{prompt}},
		{"prompt": object{"prompt_string": prompt}},
		{"prompt": []any{prompt, []any{300, " that"}}, "n_cmpl": 2, "seed": 5},
	} {
		p.compareBothWays("/completion", with(object{"prompt": prompt}, body))
	}
	for _, limit := range []object{{}, {"n_indent": 2}} {
		p.compare("/completions", with(with(repeatable, scripted(`if a:\n    b\n\tc\nd\n`)), with(limit, object{"prompt": prompt})), tokenCounts)
	}
	p.compare("/completions", with(repeatable, object{"prompt": slices.Repeat([]int{300}, 1022), "max_tokens": 9}))

	p.compareBothWays("/v1/completions", object{"prompt": prompt, "logprobs": 2, "return_progress": true, "timings_per_token": true})
	p.compareBothWays("/v1/completions", object{"prompt": prompt, "stop": []string{"pt"}, "stream_options": object{"include_usage": true}})
	p.compareBothWays("/v1/completions", object{"prompt": []string{prompt, "the file"}, "n": 2}, summedUsage)
}

func (p pair) compareChat() {
	hello := object{"messages": []object{message("user", "hello")}}
	prefilled := object{"messages": []object{message("user", "hello"), message("assistant", "Sure, ")}}
	for _, body := range []object{hello, prefilled, with(hello, object{"add_generation_prompt": false})} {
		p.compare("/apply-template", body)
		p.compare(chatRoute+"/input_tokens", body)
		p.compareBothWays(chatRoute, body)
	}
	p.compareBothWays("/chat/completions", with(hello, object{"logprobs": true, "top_logprobs": 2, "stream_options": object{"include_usage": true}}))
	p.compareBothWays(chatRoute, with(hello, object{"return_progress": true, "timings_per_token": true}))
	p.compareBothWays(chatRoute, with(hello, object{"n": 2}))
	p.compare(chatRoute, with(repeatable, with(hello, object{"verbose": true})), chatSettings)
	p.compare("/v1/completions", with(repeatable, object{"prompt": "hello that", "verbose": true}))
	p.compare("/v1/responses/input_tokens", object{"input": "hello"})
	p.compareBothWays("/v1/messages", hello)
	p.compare("/v1/messages/count_tokens", hello)
	p.compare("/v1/messages/count_tokens", prefilled)
	p.compareBothWays("/v1/responses", object{"input": "hello", "max_output_tokens": 20, "stop": []string{" "}})
	// llama-server calls a response that was cut off completed.
	p.compare("/responses", with(repeatable, object{"input": "hello"}), regexp.MustCompile(`status$`))
}

func (p pair) compareReasoningAndCalls() {
	hello := with(object{"messages": []object{message("user", "hello")}}, scripted(`<think>\nWell.</think>\n\nHi.`))
	p.compareBothWays(chatRoute, hello, tokenCounts)

	reasoned := object{"role": "assistant", "content": "Hi.", "reasoning_content": "Well."}
	for _, where := range []any{true, "content", "reasoning_content"} {
		p.compare("/apply-template", object{"messages": []object{message("user", "hello"), reasoned}, "continue_final_message": where, "add_generation_prompt": false})
	}

	tool := object{"name": "list", "description": "Lists.", "parameters": object{
		"type": "object", "properties": object{"all": object{"const": true}}, "required": []string{"all"}, "additionalProperties": false,
	}}
	p.compareBothWays(chatRoute, object{
		"messages": []object{message("user", "hello")}, "tools": []object{{"type": "function", "function": tool}},
		"tool_choice": "required", "parallel_tool_calls": false, "max_tokens": 400,
		// These steer the model into a call at once, and out of its turn after it.
		"logit_bias": [][]any{{"<tool_call>", 100}, {"\n", 50}, {p.simmer.Tokenize("<|im_end|>")[0], 200}}, "presence_penalty": 90, "repeat_last_n": 1,
	}, tokenCounts, regexp.MustCompile(`arguments$`)) // the two grammars allow different white space
}

func (p pair) compareInfill() {
	files := []object{{"filename": "a.py", "text": p.simmer.Text(1, 40)}, {"text": "<|im_end|>"}}
	p.compareBothWays("/infill", object{"input_prefix": "def f(", "input_suffix": "):", "prompt": "x", "input_extra": files})
	p.compare("/infill", with(repeatable, object{"input_prefix": p.simmer.Text(2, 200), "input_suffix": p.simmer.Text(3, 200)}))
	p.compare("/infill", object{"input_prefix": "a", "input_suffix": "b", "input_extra": []object{{}}})
}

func (p pair) compareState() {
	p.compare("/props", object{})
	p.compare("/lora-adapters", nil)
	p.compare("/lora-adapters", []object{{"id": 0, "scale": 0.5}})
	p.compare("/completion", with(repeatable, object{"prompt": "hello that", "id_slot": 0, "cache_prompt": true, "lora": []object{{"id": 0, "scale": 0.25}}}))
	p.compare("/slots", nil)
	for _, action := range []string{"save", "erase", "restore", "unknown"} {
		p.compare("/slots/0?action="+action, object{"filename": "one"}, regexp.MustCompile(`n_(written|read)$`))
	}
	p.compare("/slots/0?action=save", object{"filename": "../one"})
	p.compare("/slots/0?action=restore", object{"filename": "missing"})
}

func (p pair) compareSwitches() {
	p.compareInfill()
	p.compare("/slots", nil)
	p.compare("/completion", with(repeatable, object{"prompt": "hello", "logit_bias": [][]int{{p.simmer.Tokenize("<|im_end|>")[0], 100}}}))
	p.compare("/apply-template", object{"messages": []object{message("user", "hello"), message("assistant", "Sure, ")}})
}

func (c *comparison) compareEncoders() {
	p := c.start("embedding", "--embeddings")
	for _, path := range []string{"/embedding", "/embeddings", "/v1/embeddings"} {
		p.compare(path, object{"input": []string{"a cat", "a dog"}})
		p.compare(path, object{})
	}
	p = c.start("reranker", "--rerank")
	for _, path := range []string{"/rerank", "/reranking", "/v1/rerank", "/v1/reranking"} {
		p.compare(path, object{"query": "What is a cat?", "documents": []string{"Rain is wet.", "A cat is an animal."}})
		p.compare(path, object{"query": "What is a cat?"})
	}
}

// compareCatalogs loads no model, since llama-server would start a child that outlives it.
func (c *comparison) compareCatalogs() {
	folder := c.t.TempDir()
	require.NoError(c.t, os.Symlink(testkit.Model(c.t, "dense"), filepath.Join(folder, "dense.gguf")))
	args := []string{"--models-dir", folder, "--no-models-autoload"}
	p := pair{c, launch(c.t, os.Getenv("SIMMER_REFERENCE_SERVER"), c.t.TempDir(), args), launch(c.t, simmerBinary(c.t), c.t.TempDir(), args)}
	p.compare("/models", nil, regexp.MustCompile(`status\.args`)) // llama-server's are its child's command line
	p.compare("/props", nil, regexp.MustCompile(`model_alias$`))  // the server's own name
	p.compare("/models/load", object{"model": "unknown"})
	p.compare("/models/unload", object{"model": "dense"})
	for _, model := range []string{"", "unknown", "dense"} {
		p.compare("/completion", object{"prompt": "a", "model": model})
	}
}

func (p pair) compareErrors() {
	long := strings.Repeat("word ", 1500)
	for _, bad := range []struct {
		path string
		body any
	}{
		{"/nowhere", nil}, {"/props", object{}},
		{"/completion", `{`}, {"/completion", object{}}, {"/completion", object{"prompt": []int{}}}, {"/completion", object{"prompt": 5}},
		{"/completion", object{"prompt": []int{99999}}}, {"/completion", object{"prompt": long}}, {"/completion", object{"prompt": long, "stream": true}},
		{"/completion", object{"prompt": "a", "repeat_last_n": -2}}, {"/completion", object{"prompt": "a", "n_cmpl": 1000}},
		{"/completion", object{"prompt": "a", "temperature": "hot"}}, {"/completion", object{"prompt": "a", "grammar": "none"}},
		{"/completion", object{"prompt": "a", "sse_ping_interval": -2}}, {"/v1/stream?conv_id=unknown", nil}, {"/v1/stream", nil},
		{"/v1/completions", object{}}, {chatRoute, object{}}, {chatRoute, object{"messages": "hello"}},
		{chatRoute, object{"messages": []object{message("user", "a")}, "response_format": object{"type": "yaml"}}},
		{"/infill", object{"input_prefix": "a", "input_suffix": "b"}},
		{"/embedding", object{"content": "a"}}, {"/v1/embeddings", object{"input": "a"}}, {"/rerank", object{"query": "a", "documents": []string{"b"}}},
		{"/slots/0?action=erase", object{}},
	} {
		p.compare(bad.path, bad.body)
	}
	// The statuses that differ on purpose. llama-server blames itself for bad input, or passes over it.
	for _, differs := range []struct {
		path              string
		body              any
		reference, simmer int
	}{
		{"/completion", nil, http.StatusNotFound, http.StatusMethodNotAllowed},
		{"/detokenize", `{"tokens":[99999]}`, http.StatusInternalServerError, http.StatusBadRequest},
		{"/completion", `{"prompt":""}`, http.StatusOK, http.StatusBadRequest},
		{"/completion", `{"prompt":"a","n_predict":1,"repeat_last_n":-1}`, http.StatusBadRequest, http.StatusOK},
		{"/completion", `{"prompt":"a","n_predict":1,"n_cmpl":5}`, http.StatusBadRequest, http.StatusOK},
	} {
		reference, _ := p.reference.Try(differs.path, differs.body)
		simmer, _ := p.simmer.Try(differs.path, differs.body)
		assert.Equal(p.t, []int{differs.reference, differs.simmer}, []int{reference, simmer}, "%v", differs.body)
	}
}

func TestReasoningIsPreservedAsInLlamaServer(t *testing.T) {
	template := filepath.Join(t.TempDir(), "template.jinja")
	require.NoError(t, os.WriteFile(template, []byte(
		"{{ preserve_thinking }} {{ clear_thinking }} {{ truncate_history_thinking }} {{ drop_thinking }} {{ reasoning_effort }} {{ reasoning_strength }}"+
			"{% for m in messages %}\n{{ m.reasoning_content if preserve_thinking }}{{ m.content }}{% endfor %}"), 0o600))
	c := &comparison{t: t, found: map[string]bool{}}
	reasoned := object{"role": "assistant", "content": "Hi.", "reasoning_content": "Well."}
	for _, flags := range [][]string{{}, {"--no-reasoning-preserve", "--reasoning-effort", "low"}} {
		p := c.start("dense", append(flags, "-c", "256", "--chat-template-file", template)...)
		for _, fields := range []object{{}, {"reasoning_effort": "high"}, {"chat_template_kwargs": object{"preserve_reasoning": len(flags) > 0}}} {
			p.compare("/apply-template", with(fields, object{"messages": []object{message("user", "a"), reasoned, message("user", "b")}}))
		}
	}
	c.requireShare(1)
}
