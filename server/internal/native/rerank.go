package native

import (
	"cmp"
	"math"
	"net/http"
	"slices"

	"simmer/llama"
	"simmer/server/internal/adapter"
	"simmer/server/internal/embed"
	"simmer/server/internal/fault"
	"simmer/server/internal/wire"
)

type rerankRequest struct {
	adapter.Placement
	foreignFields
	Model     string   `json:"model"`
	Query     *string  `json:"query"`
	Documents []string `json:"documents"`
	TopN      *int     `json:"top_n"`
	// TopK is Voyage's spelling of TopN.
	TopK            *int `json:"top_k"`
	ReturnDocuments bool `json:"return_documents"`
	// MaxTokensPerDoc is Cohere's, and is refused if it would cut a document.
	MaxTokensPerDoc int `json:"max_tokens_per_doc"`
	// RawScores, if false, maps scores to between 0 and 1 as TEI does.
	RawScores bool `json:"raw_scores"`
	// Texts takes the place of Documents in TEI's shape.
	Texts      []string `json:"texts"`
	ReturnText bool     `json:"return_text"`
}

// Rerank orders documents by how well they answer a query, in Jina's shape or TEI's.
func Rerank(embedder *embed.Embedder, reply *wire.Reply, r *http.Request) error {
	if !embedder.Reranks() {
		return fault.New(fault.NotSupported, "This server does not support reranking. Start it with `--reranking` and a model that is made for it")
	}
	request := rerankRequest{RawScores: true}
	if err := wire.Decode(r, &request); err != nil {
		return err
	}
	documents := request.Documents
	if documents == nil {
		documents = request.Texts
	}
	topN := min(*cmp.Or(request.TopN, request.TopK, new(len(documents))), len(documents))
	switch {
	case request.Query == nil:
		return fault.Invalid("query is required")
	case len(documents) == 0:
		return fault.Invalid("documents must be an array of at least one string")
	case topN < 0:
		return fault.Invalid("top_n and top_k must not be negative")
	}
	texts := func(i int) []string { return []string{*request.Query, documents[i]} }
	inputs, err := embedder.Inputs(len(documents), texts, func(i int) ([]llama.Token, error) {
		if err := request.checkUncut(embedder, i, documents[i]); err != nil {
			return nil, err
		}
		return embedder.Pair(r.Context(), *request.Query, documents[i])
	})
	if err != nil {
		return err
	}
	if err := request.check(inputs); err != nil {
		return err
	}
	order := make([]int, len(documents))
	for i := range order {
		order[i] = i
	}
	scores, err := embedder.Embed(r.Context(), inputs, nil, request.Placement)
	if err != nil {
		return err
	}
	score := func(i int) float32 { return scores[i][0][0] }
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(score(j), score(i)) })

	results := make([]wire.Object, topN)
	for rank, i := range order[:topN] {
		results[rank] = request.result(i, documents[i], score(i))
	}
	if request.Texts != nil {
		return reply.JSON(results)
	}
	return reply.JSON(listReply(cmp.Or(request.Model, embedder.Name()), inputs, "results", results))
}

func (q rerankRequest) checkUncut(embedder *embed.Embedder, index int, document string) error {
	if q.MaxTokensPerDoc <= 0 {
		return nil
	}
	tokens, err := embedder.Vocab.Tokenize(document, llama.TokenizeOptions{})
	if len(tokens) > q.MaxTokensPerDoc {
		return fault.Invalid("document %d has %d tokens, more than max_tokens_per_doc, and documents are never cut: shorten it", index, len(tokens))
	}
	return err
}

func (q rerankRequest) result(index int, document string, score float32) wire.Object {
	if !q.RawScores {
		score = float32(1 / (1 + math.Exp(-float64(score))))
	}
	switch {
	case q.Texts == nil && q.ReturnDocuments:
		return wire.Object{"index": index, "relevance_score": score, "document": wire.Object{"text": document}}
	case q.Texts == nil:
		return wire.Object{"index": index, "relevance_score": score}
	case q.ReturnText:
		return wire.Object{"index": index, "score": score, "text": document}
	}
	return wire.Object{"index": index, "score": score}
}

func listReply(model string, inputs [][]llama.Token, field string, items []wire.Object) wire.Object {
	tokens := 0
	for _, input := range inputs {
		tokens += len(input)
	}
	return wire.Object{"model": model, "object": "list", "usage": wire.Object{"prompt_tokens": tokens, "total_tokens": tokens}, field: items}
}
