package server

import (
	"encoding/base64"
	"encoding/binary"
	"maps"
	"math"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
	"simmer/llama"
)

func fromBase64(t *testing.T, text gjson.Result) []float32 {
	t.Helper()
	bytes, err := base64.StdEncoding.DecodeString(text.Str)
	require.NoError(t, err)
	vector := make([]float32, len(bytes)/4)
	_, err = binary.Decode(bytes, binary.LittleEndian, vector)
	require.NoError(t, err)
	return vector
}

func TestDimensionsCutsAVectorBeforeItIsNormalized(t *testing.T) {
	c := serve(t, "embedding")
	raw := floats(c.Call("/v1/embeddings", object{"input": "a", "embd_normalize": -1}).Get("data.0.embedding"))[:2]
	length := float32(math.Hypot(float64(raw[0]), float64(raw[1])))
	unit := []float32{raw[0] / length, raw[1] / length}
	for path, place := range map[string]string{"/v1/embeddings": "data.0.embedding", "/embeddings": "0.embedding.0", "/embedding": "0.embedding.0"} {
		vector := func(fields object) gjson.Result {
			fields["input"] = "a"
			return c.Call(path, fields).Get(place)
		}
		require.Len(t, floats(vector(object{"dimensions": 2})), 2)
		require.InDeltaSlice(t, unit, floats(vector(object{"dimensions": 2})), 1e-6)
		require.Equal(t, vector(object{"dimensions": 2}).Raw, vector(object{"output_dimension": 2}).Raw)
		if path == "/v1/embeddings" {
			require.Equal(t, floats(vector(object{"dimensions": 2})), fromBase64(t, vector(object{"dimensions": 2, "encoding_format": "base64"})))
		}
		for field, off := range (object{"embd_normalize": -1, "normalize": false, "normalized": false}) {
			require.Equal(t, raw, floats(vector(object{"dimensions": 2, field: off})), field)
		}
		require.Equal(t, vector(object{"dimensions": nil}).Raw, vector(object{"dimensions": 384}).Raw)
		for _, outside := range []int{-1, 0, 385} {
			requireRefusal(c, path, object{"input": "a", "dimensions": outside}, http.StatusBadRequest, "dimensions must be between 1 and 384")
		}
	}

	perToken := serve(t, "dense", withPooling(llama.PoolingNone, 256, 64))
	require.Equal(t, "[3,3]", perToken.Call("/embeddings", object{"input": []int{300, 301}, "dimensions": 3}).Get("0.embedding.#.#").Raw)
}

func TestEmbeddingFieldsThatCannotBeHonouredAreRefused(t *testing.T) {
	c := serve(t, "embedding")
	for field, value := range (object{
		"instruction": "Find", "prompt_name": "query", "late_chunking": true, "add_special_tokens": false,
		"output_dtype": "int8", "embed_dtype": "float16", "embedding_type": []string{"binary"}, "truncate_prompt_tokens": 3,
	}) {
		requireRefusal(c, "/v1/embeddings", object{"input": "a b c", field: value}, http.StatusBadRequest, field)
	}
	harmless := object{"input": "a b c", "user": "me", "add_special_tokens": true, "embedding_type": "float", "truncate_prompt_tokens": 5, "normalized": true}
	require.Equal(t, embedWith(c, "a b c")[0], floats(c.Call("/v1/embeddings", harmless).Get("data.0.embedding")))
}

func TestAnEmbeddingTakesTheRequestsAdapters(t *testing.T) {
	c := serve(t, "dense", withPooling(llama.PoolingMean, 256, 64), withAdapters(t, "dense"))
	plain := embedWith(c, "a b c")[0]
	for _, field := range []string{"lora", "control_vectors"} {
		adapted := floats(c.Call("/embeddings", object{"input": "a b c", field: scales(0, 3)}).Get("0.embedding"))
		require.Greater(t, testkit.Distance(plain, adapted), 0.001, field)
	}
	require.Equal(t, plain, embedWith(c, "a b c")[0])
	requireRefusal(c, "/embeddings", object{"input": "a", "lora": scales(7, 1)}, http.StatusBadRequest, "lora")
}

func TestRerankFieldsOfOtherServers(t *testing.T) {
	c := serve(t, "reranker")
	request := func(fields object) object {
		request := object{"query": questions[1], "documents": answers}
		maps.Copy(request, fields)
		return request
	}
	results := c.Call("/v1/rerank", request(object{"top_k": 1, "return_documents": true, "max_tokens_per_doc": 100})).Get("results")
	require.Len(t, results.Array(), 1)
	require.Equal(t, answers[1], results.Get("0.document.text").Str)
	squashed := c.Call("/rerank", object{"query": questions[1], "texts": answers, "raw_scores": false}).Get("0.score").Num
	require.InDelta(t, 1/(1+math.Exp(-results.Get("0.relevance_score").Num)), squashed, 1e-6)
	for field, value := range (object{"max_tokens_per_doc": 3, "truncate_prompt_tokens": 3, "instruction": "Judge"}) {
		requireRefusal(c, "/v1/rerank", request(object{field: value}), http.StatusBadRequest, field)
	}
}
