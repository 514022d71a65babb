package server

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
	"simmer/llama"
)

func floats(array gjson.Result) (vector []float32) {
	for _, number := range array.Get("@flatten").Array() {
		vector = append(vector, float32(number.Float()))
	}
	return vector
}

func embedWith(c testkit.Client, input any) (vectors [][]float32) {
	c.T.Helper()
	for _, item := range c.Call("/embeddings", object{"input": input}).Array() {
		vectors = append(vectors, floats(item.Get("embedding")))
	}
	return vectors
}

func requireRefusal(c testkit.Client, path string, request object, status int, cause string) {
	c.T.Helper()
	got, reply := c.Try(path, request)
	require.Equal(c.T, status, got, reply.Raw)
	require.Contains(c.T, reply.Get("error.message").Str, cause)
}

var (
	questions = []string{"How many people live in Berlin?", "What do cats eat?", "How do I undo a git commit?"}
	answers   = []string{
		"Berlin has a population of about 3.7 million people.", "Cats eat meat, such as mice and fish.",
		"Run git revert to undo a commit.", "Berlin is well known for its museums.", "The train leaves at noon.",
	}
)

func TestRelatedSentencesEmbedClosest(t *testing.T) {
	c := serve(t, "embedding")
	candidates := embedWith(c, answers)
	for i, question := range embedWith(c, questions) {
		similarity := make([]float32, len(candidates))
		for j, candidate := range candidates {
			for k := range candidate {
				similarity[j] += candidate[k] * question[k]
			}
		}
		require.Equal(t, i, slices.Index(similarity, slices.Max(similarity)))
	}
}

func TestTheAnswerRanksFirst(t *testing.T) {
	c := serve(t, "reranker")
	for i, question := range questions {
		require.EqualValues(t, i, c.Call("/v1/rerank", object{"query": question, "documents": answers}).Get("results.0.index").Int())
	}
	requireRefusal(c, "/v1/rerank", object{"query": "a", "documents": answers, "top_n": -1}, http.StatusBadRequest, "top_n")
	requireRefusal(c, "/v1/embeddings", object{"input": "a"}, http.StatusNotImplemented, "/v1/rerank")
}

func TestPackedInputsDoNotSeeEachOther(t *testing.T) {
	c := serve(t, "embedding")
	inputs := make([]string, 70)
	for i := range inputs {
		inputs[i] = fmt.Sprint("number ", i)
	}
	inputs[66] = strings.Repeat("long ", 505)
	packed := embedWith(c, inputs)
	require.Len(t, packed, len(inputs))
	for _, i := range []int{0, 63, 64, 69} {
		require.Less(t, testkit.Distance(embedWith(c, inputs[i])[0], packed[i]), 0.002)
	}
}

func TestAnEncoderTakesItsTrainedContextAndRefusesTheRest(t *testing.T) {
	c := serve(t, "embedding", func(s *setup) { s.context.BatchSize = 64 })
	require.Len(t, embedWith(c, strings.Repeat("a ", 510))[0], 384)
	requireRefusal(c, "/v1/embeddings", object{"input": []string{"a", strings.Repeat("a ", 511)}}, http.StatusBadRequest, "input 1 has 513 tokens")
	requireRefusal(c, "/v1/embeddings", object{"input": "a", "embd_normalize": -2}, http.StatusBadRequest, "embd_normalize")
	requireRefusal(c, "/v1/embeddings", object{"input": []string{}}, http.StatusBadRequest, "empty")
	requireRefusal(c, "/completion", object{"prompt": "a"}, http.StatusBadRequest, "cannot generate")
	requireRefusal(c, chatRoute, object{"messages": []object{message("user", "a")}, "stream": true}, http.StatusBadRequest, "cannot generate")
}

func withPooling(pooling llama.Pooling, poolSize, batchSize int) func(*setup) {
	return func(s *setup) {
		s.Embedding.Enabled, s.context.Pooling, s.context.Size, s.context.BatchSize = true, pooling, poolSize, batchSize
	}
}

func TestTooLongAnInputNamesTheFlag(t *testing.T) {
	c := serve(t, "dense", withPooling(llama.PoolingRank, 256, 64))
	requireRefusal(c, "/rerank", object{"query": "a", "documents": []string{c.Text(1, 100)}}, http.StatusBadRequest, "-ub")
	requireRefusal(c, "/rerank", object{"query": "a", "documents": []string{c.Text(1, 300)}}, http.StatusBadRequest, "raise -c")
	requireRefusal(serve(t, "dense"), "/embedding", object{"input": "a"}, http.StatusNotImplemented, "--embeddings")
}

func TestAnInputInChunksEqualsOneInOneBatch(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		input := testkit.Tokens(testkit.Rand(1), 300)
		for _, pooling := range []llama.Pooling{llama.PoolingNone, llama.PoolingMean, llama.PoolingCLS, llama.PoolingLast} {
			whole := embedWith(serve(t, kind, withPooling(pooling, 512, 512)), input)[0]
			chunked := embedWith(serve(t, kind, withPooling(pooling, 512, 128)), input)[0]
			require.Len(t, chunked, len(whole))
			largest := testkit.Distance(whole, make([]float32, len(whole)))
			require.Less(t, testkit.Distance(whole, chunked), largest/20, pooling)
		}
	})
}

func TestEmbeddingLeavesChatAndItsCacheAlone(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		c := serve(t, kind, withPooling(llama.PoolingLast, 512, 128))
		complete := func(cache bool, tokens int) gjson.Result {
			return c.Call("/completion", object{
				"prompt": testkit.Tokens(testkit.Rand(1), 300), "n_predict": tokens, "n_probs": 20, "temperature": 0, "ignore_eos": true, "cache_prompt": cache,
			})
		}
		// The long input fits only once the conversation has left the pool.
		inputs := [][]int32{testkit.Tokens(testkit.Rand(2), 50), testkit.Tokens(testkit.Rand(3), 512)}
		alone, cold := embedWith(c, inputs), complete(false, 1)
		var chats sync.WaitGroup
		chats.Go(func() { complete(true, 50) })
		for range 2 {
			for i, vector := range embedWith(c, inputs) {
				require.Less(t, testkit.Distance(alone[i], vector), 0.02)
			}
		}
		chats.Wait()
		for _, input := range inputs {
			embedWith(c, input)
			warm := complete(true, 1)
			require.EqualValues(t, 299, warm.Get("timings.cache_n").Int())
			const first = "completion_probabilities.0.top_logprobs"
			testkit.RequireSameLogprobs(t, cold.Get(first), warm.Get(first))
		}
	})
}
