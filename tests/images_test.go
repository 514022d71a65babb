package tests

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
)

func visionFlags(projectorPath string, more ...string) []string {
	return append([]string{"--mmproj", projectorPath, "--image-max-tokens", "256", "-c", "4096", "-t", "1"}, more...)
}

func screenshot(t *testing.T, seed uint64) []byte { return testkit.PNG(t, seed, 128, 96) }

func imagePart(url string) object {
	return object{"type": "image_url", "image_url": object{"url": url}}
}

// showing returns a user's message with text on both sides of an image.
func showing(before string, file []byte, after string) object {
	return object{"role": "user", "content": []object{{"type": "text", "text": before}, imagePart(testkit.DataURL(file)), {"type": "text", "text": after}}}
}

func greedyChat(messages ...object) object {
	return object{"messages": messages, "temperature": 0, "max_tokens": 8, "logprobs": true, "top_logprobs": 20}
}

func firstLogprobs(reply gjson.Result) gjson.Result {
	return reply.Get("choices.0.logprobs.content.0.top_logprobs")
}

func promptAndCached(reply gjson.Result) (prompt, cached int) {
	return int(reply.Get("usage.prompt_tokens").Int()), int(reply.Get("usage.prompt_tokens_details.cached_tokens").Int())
}

func TestRepliesToImagesEqualLlamaServers(t *testing.T) {
	testkit.EachVisionKind(t, func(t *testing.T, kind, projectorPath string) {
		reference, simmer := startReference(t, kind, visionFlags(projectorPath)...), startSimmer(t, kind, visionFlags(projectorPath)...)
		pair := []object{imagePart(testkit.DataURL(screenshot(t, 2))), imagePart(testkit.DataURL(testkit.PNG(t, 3, 50, 170)))}
		for _, request := range []object{
			greedyChat(showing("Look at", screenshot(t, 1), "and name it.")),
			greedyChat(message("system", "Compare."), object{"role": "user", "content": pair}),
		} {
			want, got := reference.Call(chatRoute, request), simmer.Call(chatRoute, request)
			require.Equal(t, want.Get("usage.prompt_tokens").Int(), got.Get("usage.prompt_tokens").Int())
			require.Positive(t, requireSameTokens(t, want.Get("choices.0.logprobs.content"), got.Get("choices.0.logprobs.content")))
		}
	})
}

func TestAnImageOverTheBatchIsScaledAsInLlamaServer(t *testing.T) {
	flags := visionFlags(testkit.ScalingProjector(t), "-ub", "128")
	reference, simmer := startReference(t, "dense", flags...), startSimmer(t, "dense", flags...)
	request := greedyChat(showing("Look at", testkit.PNG(t, 1, 320, 200), "and name it."))
	want, got := reference.Call(chatRoute, request), simmer.Call(chatRoute, request)
	require.Equal(t, want.Get("usage.prompt_tokens").Int(), got.Get("usage.prompt_tokens").Int())
	require.Positive(t, requireSameTokens(t, want.Get("choices.0.logprobs.content"), got.Get("choices.0.logprobs.content")))
}

func TestTheTurnAfterAnImageIsWarmFromEveryTier(t *testing.T) {
	testkit.EachVisionKind(t, func(t *testing.T, kind, projectorPath string) {
		// Without --fit the pool has no sequence for an idle conversation.
		simmer, cold := startSimmer(t, kind, visionFlags(projectorPath, "-np", "1", "--fit", "off")...), startSimmer(t, kind, visionFlags(projectorPath, "--no-cache-prompt")...)
		var history []object
		shown := 0
		for turn, tier := range []string{"none", "pool", "ram", "disk"} {
			switch tier {
			case "ram":
				simmer.Call(chatRoute, greedyChat(message("system", simmer.Text(9, 100))))
			case "disk":
				simmer = simmer.restart(syscall.SIGTERM)
			}
			history = append(history, showing(simmer.Text(uint64(turn), 50), screenshot(t, uint64(turn)), "What now?"))
			request := greedyChat(history...)
			warm := simmer.Call(chatRoute, request)
			prompt, cached := promptAndCached(warm)
			require.GreaterOrEqual(t, cached, shown, tier)
			require.Equal(t, tier, simmer.Call("/cache/requests", nil).Get("0.tier").String())
			testkit.RequireSameLogprobs(t, firstLogprobs(cold.Call(chatRoute, request)), firstLogprobs(warm))
			history, shown = append(history, message("assistant", warm.Get("choices.0.message.content").String())), prompt
			simmer.AwaitIdle()
		}
	})
}

func TestAnotherImageIsAMissFromThatImageOn(t *testing.T) {
	testkit.EachVisionKind(t, func(t *testing.T, kind, projectorPath string) {
		simmer := startSimmer(t, kind, visionFlags(projectorPath)...)
		opening := []object{showing(simmer.Text(1, 50), screenshot(t, 1), "First."), message("assistant", "Seen.")}
		ask := func(seed uint64) object {
			return greedyChat(append(slices.Clone(opening), showing("And", screenshot(t, seed), "is second."), message("assistant", "Seen."), message("user", "Well?"))...)
		}
		before, _ := promptAndCached(simmer.Call(chatRoute, greedyChat(append(slices.Clone(opening), message("user", "And"))...)))
		// How far back a window still reaches depends on whether the work between turns was done.
		simmer.AwaitIdle()
		first := simmer.Call(chatRoute, ask(2))
		simmer.AwaitIdle()
		other := simmer.Call(chatRoute, ask(3))
		_, cached := promptAndCached(other)
		require.InDelta(t, before, cached, 16)
		require.NotEqual(t, first.Get("choices.0.message.content").String(), other.Get("choices.0.message.content").String())

		explained := simmer.Call("/cache/requests", nil).Get("0")
		require.Equal(t, "history_edited", explained.Get("cause").String())
		require.EqualValues(t, 2, explained.Get("divergence.message").Int())
		require.Contains(t, explained.Get("divergence.after").String(), "[image ")
		require.NotEqual(t, explained.Get("divergence.before").String(), explained.Get("divergence.after").String())

		cold := ask(3)
		cold["cache_prompt"] = false
		testkit.RequireSameLogprobs(t, firstLogprobs(simmer.Call(chatRoute, cold)), firstLogprobs(other))
	})
}

func TestThreeProtocolsShowImagesAlike(t *testing.T) {
	simmer := startSimmer(t, "qwen2vl", visionFlags(testkit.Model(t, "qwen2vl-projector"))...)
	asked, result := screenshot(t, 1), screenshot(t, 2)
	chat := simmer.Call(chatRoute, greedyChat(
		showing("Find", asked, "on the screen."),
		object{"role": "assistant", "tool_calls": []object{{"id": "1", "function": object{"name": "look", "arguments": "{}"}}}},
		object{"role": "tool", "tool_call_id": "1", "content": []object{imagePart(testkit.DataURL(result))}},
	))
	prompt, _ := promptAndCached(chat)
	require.Greater(t, prompt, 2*(128/8)*(96/8), "both images count with all their cells")

	block := func(file []byte) object {
		return object{"type": "image", "source": object{"type": "base64", "media_type": "image/png", "data": base64.StdEncoding.EncodeToString(file)}}
	}
	request := object{"max_tokens": 8, "temperature": 0, "messages": []object{
		{"role": "user", "content": []object{{"type": "text", "text": "Find"}, block(asked), {"type": "text", "text": "on the screen."}}},
		{"role": "assistant", "content": []object{{"type": "tool_use", "id": "1", "name": "look", "input": object{}}}},
		{"role": "user", "content": []object{{"type": "tool_result", "tool_use_id": "1", "content": []object{block(result)}}}},
	}}
	require.EqualValues(t, prompt, simmer.Call("/v1/messages/count_tokens", request).Get("input_tokens").Int())
	require.EqualValues(t, prompt-1, simmer.Call("/v1/messages", request).Get("usage.cache_read_input_tokens").Int())

	part := func(file []byte) object { return object{"type": "input_image", "image_url": testkit.DataURL(file)} }
	response := simmer.Call("/v1/responses", object{"max_output_tokens": 8, "temperature": 0, "input": []object{
		{"role": "user", "content": []object{{"type": "input_text", "text": "Find"}, part(asked), {"type": "input_text", "text": "on the screen."}}},
		{"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"},
		{"type": "function_call_output", "call_id": "1", "output": []object{part(result)}},
	}})
	require.EqualValues(t, prompt, response.Get("usage.input_tokens").Int())
	require.EqualValues(t, prompt-1, response.Get("usage.input_tokens_details.cached_tokens").Int())
	next := simmer.Call("/v1/responses", object{"max_output_tokens": 1, "previous_response_id": response.Get("id").String(), "input": "Go on."})
	require.GreaterOrEqual(t, int(next.Get("usage.input_tokens_details.cached_tokens").Int()), prompt, "a stored response keeps its images")
}

func TestImagesComeOnlyFromWhereFlagsAllow(t *testing.T) {
	folder, file := t.TempDir(), screenshot(t, 1)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "a.png"), file, 0o600))
	web := httptest.NewServer(http.FileServer(http.Dir(folder)))
	defer web.Close()
	ask := func(url string) object {
		return greedyChat(object{"role": "user", "content": []object{imagePart(url)}})
	}
	projector := testkit.Model(t, "projector")

	open := startSimmer(t, "dense", visionFlags(projector, "--media-path", folder, "--media-hosts", web.Listener.Addr().String())...)
	open.Call(chatRoute, ask(testkit.DataURL(file)))
	for _, url := range []string{"file://a.png", web.URL + "/a.png"} {
		prompt, cached := promptAndCached(open.Call(chatRoute, ask(url)))
		require.Equal(t, prompt-1, cached, "an image is known by its content")
	}

	closed := startSimmer(t, "dense", visionFlags(projector, "-ub", "32")...)
	textOnly := startSimmer(t, "dense", visionFlags(projector, "--no-mmproj")...)
	for _, refusal := range []struct {
		server     *process
		url, cause string
	}{
		{open, testkit.DataURL(file[:100]), "image 1 of the request: the png image is cut off"},
		{closed, "file://a.png", "--media-path"},
		{closed, web.URL + "/a.png", "--media-hosts"},
		{closed, testkit.DataURL(file), "raise -ub"},
		{textOnly, testkit.DataURL(file), "--mmproj"},
	} {
		status, reply := refusal.server.Try(chatRoute, ask(refusal.url))
		require.Equal(t, http.StatusBadRequest, status)
		require.Contains(t, reply.Get("error.message").String(), refusal.cause)
	}
}

func TestAMarkerInAMessageStaysText(t *testing.T) {
	simmer := startSimmer(t, "dense", visionFlags(testkit.Model(t, "projector"))...)
	size := func(before string) int {
		prompt, _ := promptAndCached(simmer.Call(chatRoute, greedyChat(showing(before, screenshot(t, 1), "Well?"))))
		return prompt
	}
	require.Equal(t, size("A")+len(simmer.Tokenize("<__media__>")), size("A<__media__>"))
	rendered := simmer.Call("/apply-template", greedyChat(showing("A", screenshot(t, 1), "B"))).Get("prompt").String()
	require.Contains(t, rendered, "user\nA<__media__>B<|im_end|>")
}

func TestImagesCountAgainstTheContextWithAllTheirCells(t *testing.T) {
	simmer := startSimmer(t, "qwen2vl", visionFlags(testkit.Model(t, "qwen2vl-projector"), "-c", "512")...)
	turn := showing("A", screenshot(t, 1), "B")
	status, reply := simmer.Try(chatRoute, greedyChat(turn, turn, turn))
	require.Equal(t, http.StatusBadRequest, status)
	require.Contains(t, reply.Raw, "context_length_exceeded")

	request := greedyChat(turn, turn)
	request["max_tokens"] = 512
	reply = simmer.Call(chatRoute, request)
	require.Equal(t, "length", reply.Get("choices.0.finish_reason").String())
	require.InDelta(t, 512, reply.Get("usage.total_tokens").Int(), 1)
}

func TestAPlainPromptWithImagesEqualsLlamaServers(t *testing.T) {
	flags := visionFlags(testkit.Model(t, "qwen2vl-projector"))
	reference, simmer := startReference(t, "qwen2vl", flags...), startSimmer(t, "qwen2vl", flags...)
	request := func(server *process, files ...[]byte) object {
		text := "Look at " + server.Call("/props", nil).Get("media_marker").String() + " and name it."
		return object{"prompt": object{"prompt_string": text, "multimodal_data": files}, "temperature": 0, "n_predict": 4, "n_probs": 20}
	}
	file := screenshot(t, 1)
	want, got := reference.Call("/completion", request(reference, file)), simmer.Call("/completion", request(simmer, file))
	require.Equal(t, want.Get("tokens_evaluated").Int(), got.Get("tokens_evaluated").Int())
	require.Positive(t, requireSameTokens(t, want.Get("completion_probabilities"), got.Get("completion_probabilities")))

	status, reply := simmer.Try("/completion", request(simmer, file, file))
	require.Equal(t, http.StatusBadRequest, status)
	require.Contains(t, reply.Raw, "has 2 files")
}

func TestEmbeddingsOfImagesEqualLlamaServers(t *testing.T) {
	flags := visionFlags(testkit.Model(t, "qwen2vl-projector"), "--embeddings", "--pooling", "last")
	reference, simmer := startReference(t, "qwen2vl", flags...), startSimmer(t, "qwen2vl", flags...)
	shown := func(seed uint64) object {
		return object{"content": showing("Look at", screenshot(t, seed), "and name it.")["content"]}
	}
	request := object{"input": []any{shown(1), "Look at it.", shown(2)}}
	want, got := reference.Call("/v1/embeddings", request).Get("data.#.embedding").Array(), simmer.Call("/v1/embeddings", request).Get("data.#.embedding").Array()
	distance := func(a, b gjson.Result) (sum float64) {
		others := b.Array()
		for i, value := range a.Array() {
			sum += (value.Num - others[i].Num) * (value.Num - others[i].Num)
		}
		return sum
	}
	for i := range want {
		require.Less(t, distance(want[i], got[i]), distance(want[0], want[2])/100, "input %d, against the effect of another image", i)
	}
}
