package native

import (
	"cmp"
	"net/http"
	"slices"

	"simmer/llama"
	"simmer/server/internal/infer"
	"simmer/server/internal/wire"
)

type rerankRequest struct {
	Model     string   `json:"model"`
	Query     *string  `json:"query"`
	Documents []string `json:"documents"`
	TopN      *int     `json:"top_n"`
	// Texts takes the place of Documents in TEI's shape.
	Texts      []string `json:"texts"`
	ReturnText bool     `json:"return_text"`
}

// Rerank orders documents by how well they answer a query, in Jina's shape or TEI's.
func Rerank(b *infer.Backend, reply *wire.Reply, r *http.Request) error {
	if !b.Reranks() {
		return notServed("This server does not support reranking. Start it with `--reranking` and a model that is made for it")
	}
	var request rerankRequest
	if err := wire.Decode(r, &request); err != nil {
		return err
	}
	documents := request.Documents
	if documents == nil {
		documents = request.Texts
	}
	topN := min(*cmp.Or(request.TopN, new(len(documents))), len(documents))
	switch {
	case request.Query == nil:
		return wire.Invalid("query is required")
	case len(documents) == 0:
		return wire.Invalid("documents must be an array of at least one string")
	case topN < 0:
		return wire.Invalid("top_n must not be negative")
	}
	texts := func(i int) []string { return []string{*request.Query, documents[i]} }
	inputs, err := b.EmbeddingInputs(len(documents), texts, func(i int) ([]llama.Token, error) {
		return b.Pair(r.Context(), *request.Query, documents[i])
	})
	if err != nil {
		return err
	}
	order := make([]int, len(documents))
	for i := range order {
		order[i] = i
	}
	scores, err := b.Embed(r.Context(), inputs, nil)
	if err != nil {
		return err
	}
	score := func(i int) float32 { return scores[i][0][0] }
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(score(j), score(i)) })

	results := make([]wire.Object, topN)
	for rank, i := range order[:topN] {
		switch {
		case request.Texts == nil:
			results[rank] = wire.Object{"index": i, "relevance_score": score(i)}
		case request.ReturnText:
			results[rank] = wire.Object{"index": i, "score": score(i), "text": documents[i]}
		default:
			results[rank] = wire.Object{"index": i, "score": score(i)}
		}
	}
	if request.Texts != nil {
		return reply.JSON(results)
	}
	return reply.JSON(listReply(cmp.Or(request.Model, b.Name()), inputs, "results", results))
}

func notServed(reason string) error {
	return &wire.Error{Status: http.StatusNotImplemented, Message: reason}
}

func listReply(model string, inputs [][]llama.Token, field string, items []wire.Object) wire.Object {
	tokens := 0
	for _, input := range inputs {
		tokens += len(input)
	}
	return wire.Object{"model": model, "object": "list", "usage": wire.Object{"prompt_tokens": tokens, "total_tokens": tokens}, field: items}
}
