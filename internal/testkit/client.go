package testkit

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json/v2"
	"io"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// Object is a JSON object in a request.
type Object = map[string]any

// Client talks to Simmer or llama-server.
type Client struct {
	T       testing.TB
	URL     string
	Headers map[string]string
}

// Send makes a request: a GET if body is nil. A string is sent as it is, and all else as JSON.
func (c Client) Send(path string, body any) *http.Response {
	c.T.Helper()
	method, data := http.MethodPost, []byte(nil)
	switch body := body.(type) {
	case nil:
		method = http.MethodGet
	case string:
		data = []byte(body)
	default:
		var err error
		data, err = json.Marshal(body, json.Deterministic(true))
		require.NoError(c.T, err)
	}
	return c.send(method, path, data)
}

// Delete returns the status and body of a DELETE.
func (c Client) Delete(path string) (int, string) {
	c.T.Helper()
	response := c.send(http.MethodDelete, path, nil)
	defer func() { _ = response.Body.Close() }()
	return c.read(response)
}

func (c Client) send(method, path string, data []byte) *http.Response {
	c.T.Helper()
	request, err := http.NewRequestWithContext(c.T.Context(), method, c.URL+path, bytes.NewReader(data))
	require.NoError(c.T, err)
	for name, value := range c.Headers {
		request.Header.Set(name, value)
	}
	request.Host = cmp.Or(c.Headers["Host"], request.Host)
	response, err := http.DefaultClient.Do(request)
	require.NoError(c.T, err)
	return response
}

// Try returns the status and body of a request.
func (c Client) Try(path string, body any) (int, gjson.Result) {
	c.T.Helper()
	status, text := c.TryText(path, body)
	require.True(c.T, gjson.Valid(text), text)
	return status, gjson.Parse(text)
}

// TryText is Try for a body that is not JSON.
func (c Client) TryText(path string, body any) (int, string) {
	c.T.Helper()
	response := c.Send(path, body)
	defer func() { _ = response.Body.Close() }()
	return c.read(response)
}

func (c Client) read(response *http.Response) (int, string) {
	c.T.Helper()
	data, err := io.ReadAll(response.Body)
	require.NoError(c.T, err)
	return response.StatusCode, string(data)
}

// Call returns the body of a request that must succeed.
func (c Client) Call(path string, body any) gjson.Result {
	c.T.Helper()
	status, reply := c.Try(path, body)
	require.Equal(c.T, http.StatusOK, status, reply.Raw)
	return reply
}

// Stream yields the data of each event, without the closing [DONE]. Breaking off leaves as a client would.
func (c Client) Stream(path string, body any) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		response := c.Send(path, body)
		defer func() { _ = response.Body.Close() }()
		require.Equal(c.T, http.StatusOK, response.StatusCode)
		lines := bufio.NewScanner(response.Body)
		lines.Buffer(nil, 64<<20)
		for lines.Scan() {
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok && data != "[DONE]" && !yield(gjson.Parse(data)) {
				return
			}
		}
		require.NoError(c.T, lines.Err())
	}
}

// Metric returns one of Simmer's metrics, named with its labels.
func (c Client) Metric(name string) int {
	c.T.Helper()
	_, text := c.TryText("/metrics", nil)
	_, rest, found := strings.Cut(text, "\n"+name+" ")
	require.True(c.T, found, name)
	number, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(number, 64)
	require.NoError(c.T, err)
	return int(value)
}

// AwaitZero waits until each of the metrics has been 0.
func (c Client) AwaitZero(metrics ...string) {
	c.T.Helper()
	deadline := time.Now().Add(5 * time.Minute)
	for _, metric := range metrics {
		for c.Metric(metric) != 0 {
			require.True(c.T, time.Now().Before(deadline), metric)
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// AwaitIdle stands for the time in which an agent runs its tools.
func (c Client) AwaitIdle() { c.AwaitZero("simmer_idle_prefills_pending") }

// Tokenize returns the tokens of text, with control tokens parsed.
func (c Client) Tokenize(text string) []int {
	c.T.Helper()
	return Ints(c.Call("/tokenize", Object{"content": text}).Get("tokens"))
}

// PromptTokens returns the tokens that a chat request renders to.
func (c Client) PromptTokens(request Object) []int {
	c.T.Helper()
	return c.Tokenize(c.Call("/apply-template", request).Get("prompt").String())
}

var vocabulary = strings.Fields("the file name value line error request server data list and of to in is for with not return " +
	"format message path code type string object default method header response")

// Text returns words that come to about n tokens, and depend on the seed.
func (c Client) Text(seed uint64, n int) string {
	c.T.Helper()
	random, words := Rand(seed), make([]string, n)
	for i := range words {
		words[i] = vocabulary[random.IntN(len(vocabulary))]
	}
	keep := n * n / len(c.Tokenize(strings.Join(words, " ")))
	return strings.Join(words[:min(n, keep)], " ")
}

// Message returns a chat message.
func Message(role, content string) Object { return Object{"role": role, "content": content} }

// Ints returns a JSON array of numbers.
func Ints(array gjson.Result) []int {
	numbers := []int{}
	for _, number := range array.Array() {
		numbers = append(numbers, int(number.Int()))
	}
	return numbers
}

// RequireSameLogprobs compares the top_logprobs of one position, by token, since near ties may swap.
func RequireSameLogprobs(t testing.TB, want, got gjson.Result) {
	t.Helper()
	byToken := map[int64]float64{}
	for _, entry := range got.Array() {
		byToken[entry.Get("id").Int()] = entry.Get("logprob").Float()
	}
	require.GreaterOrEqual(t, len(byToken), 20)
	for _, entry := range want.Array()[:5] {
		require.Contains(t, byToken, entry.Get("id").Int())
		require.InDelta(t, entry.Get("logprob").Float(), byToken[entry.Get("id").Int()], Tolerance)
	}
}
