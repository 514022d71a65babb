package tests

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// badRequest is refused with a 4xx whose message has the cause.
type badRequest struct{ route, body, cause string }

const overflowWords = "prompt is too long"

func repeated(n int, item string) string { return strings.TrimSuffix(strings.Repeat(item+",", n), ",") }

func nested(n int, open, inner, end string) string {
	return strings.Repeat(open, n) + inner + strings.Repeat(end, n)
}

func completionWith(field, cause string) badRequest {
	return badRequest{"/completion", `{"prompt": "Hello", "n_predict": 4, ` + field + `}`, cause}
}

func chatWith(field, cause string) badRequest {
	return badRequest{chatRoute, `{"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 4, ` + field + `}`, cause}
}

// saying has a user's content, which is JSON, in each protocol.
func saying(content, cause string) []badRequest {
	turns := `[{"role": "user", "content": ` + content + `}]`
	return []badRequest{
		{chatRoute, `{"messages": ` + turns + `}`, cause},
		{"/v1/messages", `{"max_tokens": 4, "messages": ` + turns + `}`, cause},
		{"/v1/responses", `{"input": ` + turns + `}`, cause},
	}
}

func withImageURL(url, cause string) badRequest {
	return saying(`[{"type": "image_url", "image_url": {"url": "`+url+`"}}]`, cause)[0]
}

var (
	hugeWord = `"` + strings.Repeat("a", 4<<20) + `"`
	hugeText = `"` + strings.Repeat("the file ", 1<<19) + `"`
)

func malformedRequests() (cases []badRequest) {
	for _, route := range []string{"/completion", "/v1/completions", chatRoute, "/v1/messages", "/v1/responses", "/tokenize", "/infill"} {
		cases = append(cases, badRequest{route, "", "empty"}, badRequest{route, "[]", "must be a JSON object"}, badRequest{route, `{"a"`, "not valid JSON"},
			badRequest{route, `{"a": ` + nested(100_000, "[", "", "]") + `}`, "nested more than"})
	}
	return append(append(cases, saying("7", "content")...),
		badRequest{chatRoute, `{"messages": []}`, "messages"},
		badRequest{"/v1/messages", `{"max_tokens": 4}`, "messages"},
		badRequest{"/v1/responses", `{"input": []}`, "input"},
		chatWith(`"tools": [{"type": "function", "function": {}}]`, "name"),
		badRequest{"/v1/messages", `{"max_tokens": 4, "messages": [{"role": "user", "content": "a"}], "tools": [{"input_schema": {}}]}`, "name"},
		badRequest{"/v1/responses", `{"input": "a", "tools": [{"type": "function"}]}`, "name"},
		withImageURL("data:image/png;base64,AAAA", "reads only text"),
	)
}

func requestsUnfitForTheEngine() []badRequest {
	grammar := func(text, cause string) badRequest { return completionWith(`"grammar": `+strconv.Quote(text), cause) }
	schema := func(text, cause string) badRequest { return chatWith(`"json_schema": `+text, cause) }
	return []badRequest{
		{"/completion", `{"prompt": [1, 99999999]}`, "token id 99999999"},
		{"/v1/completions", `{"prompt": [[1], [-1]]}`, "token id -1"},
		{"/completion", `{"prompt": [1, 1e12]}`, "prompt[1]"},
		{"/detokenize", `{"tokens": [-5]}`, "token id -5"},
		{"/infill", `{"input_prefix": [99999999], "input_suffix": ""}`, "token id 99999999"},
		{"/completion", `{"prompt": ""}`, "empty"},
		completionWith(`"n": 1000000`, "n_cmpl"),
		completionWith(`"temperature": 1e39`, "temperature"),
		completionWith(`"frequency_penalty": -1e38`, "frequency_penalty"),
		completionWith(`"repeat_penalty": 0`, "repeat_penalty"),
		completionWith(`"top_p": 2`, "top_p"),
		completionWith(`"top_k": 1e12`, "top_k"),
		completionWith(`"mirostat": 3`, "mirostat"),
		completionWith(`"n_probs": -1`, "n_probs"),
		completionWith(`"logit_bias": {"99999999": 1}`, "logit_bias"),
		completionWith(`"logit_bias": [[1, 1e300]]`, "logit_bias"),
		grammar(`root ::= ("a"`, "grammar"),
		grammar(`root ::= root "a" | "a"`, "left-recursive"),
		grammar(`root ::= `+nested(100_000, "(", `"a"`, ")"), "64 deep"),
		grammar(`root ::= "a"{1000000000}`, "repeats more than"),
		grammar(`root ::= "`+strings.Repeat("a", 5<<20)+`"`, "grammar"),
		completionWith(`"grammar": "root ::= \"a\"", "ignore_eos": true`, "allows no token"),
		schema(`{"$ref": "#/$defs/none"}`, "#/$defs/none"),
		schema(`{"$ref": "#"}`, "$ref"),
		schema(`{"type": "array", "minItems": 1000000000}`, "minItems"),
		schema(`{"type": "string", "minLength": 1000000000}`, "minLength"),
		schema(`{"description": `+hugeText+`}`, "json_schema is over"),
	}
}

func oversizedRequests() []badRequest {
	return append(append(saying(hugeWord, "word of 4194304 bytes"), saying(hugeText, overflowWords)...), []badRequest{
		{"/completion", `{"prompt": ` + hugeWord + `}`, overflowWords},
		{"/v1/completions", `{"prompt": ` + hugeText + `}`, overflowWords},
		{"/completion", `{"prompt": "` + strings.Repeat("-", 17<<20) + `"}`, "limit is 16 MiB"},
		{"/completion", `{"prompt": [` + repeated(200_000, "1") + `]}`, overflowWords},
		{"/tokenize", `{"content": ` + hugeWord + `}`, "word of"},
		{"/infill", `{"input_prefix": ` + hugeWord + `, "input_suffix": ""}`, "word of"},
		{"/completion", `{"prompt": [` + repeated(3<<20, "1") + `]}`, "numbers"},
		{"/completion", `{"prompt": [` + repeated(5000, `"a"`) + `]}`, "replies"},
		{chatRoute, `{"messages": [` + repeated(1<<20, "{}") + `]}`, "values"},
		{chatRoute, `{"messages": [` + repeated(30_000, `{"role": "user", "content": "a"}`) + `]}`, overflowWords},
		{chatRoute, `{"messages": [` + repeated(40_000, `{"role": "user", "content": ""}`) + `]}`, "40000 messages"},
		chatWith(`"tools": [`+repeated(5000, `{"type": "function", "function": {"name": "a"}}`)+`]`, "4096 tools"),
		chatWith(`"chat_template_kwargs": {"runaway": "steps"}`, "range"),
		chatWith(`"chat_template_kwargs": {"runaway": "depth"}`, "recursion"),
		chatWith(`"chat_template_kwargs": {"runaway": "size"}`, "building"),
		completionWith(`"logit_bias": [[`+hugeText+`, 1]]`, "logit_bias"),
		completionWith(`"dry_sequence_breakers": [`+repeated(100_000, `"a"`)+`]`, "dry_sequence_breakers"),
		completionWith(`"stop": [`+repeated(100_000, `"a"`)+`]`, "stop"),
		completionWith(`"samplers": `+hugeWord, "samplers"),
		completionWith(`"reasoning_budget_message": `+hugeText, "reasoning_budget_message"),
	}...)
}

const runawayTemplate = `{% macro again() %}{{ again() }}{% endmacro %}{% set grown = namespace(text='ab') %}` +
	`{% if runaway == 'steps' %}{{ range(10000000000) }}{% elif runaway == 'depth' %}{{ again() }}` +
	`{% elif runaway == 'size' %}{% for i in range(64) %}{% set grown.text = grown.text + grown.text %}{% endfor %}{% endif %}` +
	`{% for m in messages %}<|im_start|>{{ m.role }} {{ m.content }}<|im_end|>{% endfor %}`

func badImages(t *testing.T) []badRequest {
	file := testkit.PNG(t, 1, 64, 64)
	cut := testkit.DataURL(file[:len(file)/2])
	binary.BigEndian.PutUint64(file[16:], 60_000<<32|60_000)
	binary.BigEndian.PutUint32(file[29:], crc32.ChecksumIEEE(file[12:29]))
	return []badRequest{
		withImageURL(cut, "cut off"), withImageURL(testkit.DataURL(file), "megapixels"), withImageURL("data:image/png;base64,AAAA", "not PNG"),
		withImageURL("data:image/png;base64,!", "base64"), {"/completion", `{"prompt": {"prompt_string": "a", "multimodal_data": ["AAAA"]}}`, "1 files"},
	}
}

// figure returns a field of the process's file in /proc, counted from the end of a text.
func (p *process) figure(file, after string, field int) int {
	if runtime.GOOS != "linux" {
		p.T.Skip("this needs Linux's /proc")
	}
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.command.Process.Pid, file))
	require.NoError(p.T, err)
	_, rest, _ := strings.Cut(string(data), after)
	n, err := strconv.Atoi(strings.Fields(rest)[field])
	require.NoError(p.T, err)
	return n
}

// cpuTime is user and system time, which other work on the machine does not add to.
func (p *process) cpuTime() time.Duration {
	return time.Duration(p.figure("stat", ") ", 11)+p.figure("stat", ") ", 12)) * 10 * time.Millisecond
}

// refuses checks each case, and that a good request is answered after it.
func (p *process) refuses(goodRoute string, good object, cases []badRequest) {
	const memoryCapKiB = 768 << 10
	for _, c := range cases {
		name := fmt.Sprintf("%s %.150s", c.route, c.body)
		before := p.cpuTime()
		status, reply := p.Try(c.route, c.body)
		spent := p.cpuTime() - before
		assert.Equal(p.T, 4, status/100, name)
		assert.Contains(p.T, reply.Get("error.message").String(), c.cause, name)
		assert.Less(p.T, spent, time.Second, name)
		require.Less(p.T, p.figure("status", "VmHWM:", 0), memoryCapKiB, name)
		p.Call(goodRoute, good)
	}
}

func TestBadRequestsAreRefusedQuicklyAndInBoundedMemory(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the server's time and memory are read from /proc")
	}
	start := func(t *testing.T, model string, args ...string) *process {
		return startSimmer(t, model, append(args, "-t", "1")...)
	}
	hello := object{"prompt": "Hello", "n_predict": 1}
	t.Run("text", func(t *testing.T) {
		p := start(t, "dense", "-c", "4096", "--chat-template", runawayTemplate, "--override-kv", fimTokens+",tokenizer.ggml.pre=str:gpt-4o")
		for _, cases := range [][]badRequest{malformedRequests(), requestsUnfitForTheEngine(), oversizedRequests()} {
			p.refuses("/completion", hello, cases)
		}
		// This ends a process that gives it to the tokenizer in one piece.
		require.NotEmpty(t, p.Tokenize(strings.Repeat("-", 100_000)))

		// The server answers before the body is sent, and closes the connection.
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, p.URL+chatRoute, strings.NewReader(strings.Repeat(" ", 129<<20)))
		require.NoError(t, err)
		request.Header.Set("Expect", "100-continue")
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusRequestEntityTooLarge, response.StatusCode)

		// This one is known only once that much has been generated.
		status, reply := p.Try("/completion", object{"prompt": "Hello", "n": 128, "n_predict": 100, "n_probs": 99999})
		require.Equal(t, http.StatusBadRequest, status)
		require.Contains(t, reply.Get("error.message").String(), "n_probs")
		p.refuses("/completion", hello, []badRequest{{"/completion", "", "empty"}})
	})
	t.Run("images", func(t *testing.T) {
		start(t, "dense", "-c", "4096", "--mmproj", testkit.Model(t, "projector")).refuses("/completion", hello, badImages(t))
	})
	t.Run("embeddings", func(t *testing.T) {
		const route = "/v1/embeddings"
		start(t, "embedding").refuses(route, object{"input": "Hello"}, []badRequest{
			{route, "", "empty"}, {route, `{"input": [99999999]}`, "token id"}, {route, `{"input": [[]]}`, "empty"},
			{route, `{"input": ` + hugeWord + `}`, "word of"}, {route, `{"input": ` + hugeText + `}`, "over the limit"},
			{route, `{"input": [` + repeated(100_000, "1") + `]}`, "over the limit"}, {route, `{"input": [` + repeated(100_000, `"a"`) + `]}`, "100000 inputs"},
		})
	})
	t.Run("reranking", func(t *testing.T) {
		start(t, "reranker", "--reranking").refuses("/rerank", object{"query": "a", "documents": []string{"b"}}, []badRequest{
			{"/rerank", `{"query": ` + hugeText + `, "documents": [` + repeated(10_000, `"a"`) + `]}`, "limit is 16 MiB"},
			{"/rerank", `{"query": "a", "documents": [` + hugeText + `]}`, "over the limit"},
		})
	})
}
