package flags

import "simmer/llama"

var embeddingFlags = flagGroup{"Embeddings", []flag{
	{"--embedding --embeddings", "", "LLAMA_ARG_EMBEDDINGS", "serve embeddings; a model that is made for them needs no flag", toggle(func(c *Config) *bool { return &c.Serving.Embedding.Enabled }, true)},
	{"--rerank --reranking", "", "LLAMA_ARG_RERANKING", "serve reranking; the same as --pooling rank", setReranking},
	{"--pooling", "TYPE", "LLAMA_ARG_POOLING", "none, mean, cls, last or rank (default: the model's)", text(func(c *Config) *string { return (*string)(&c.Context.Pooling) })},
	{"--embd-normalize", "N", "", "norm of embeddings: -1 none, 0 largest value in int16's range, 1 taxicab, 2 Euclidean, above that the p-norm (default: 2)", limit(func(c *Config) **int { return &c.Serving.Embedding.Norm })},
}}

func setReranking(c *Config, value string) error {
	on, err := parseSwitch(value)
	if on {
		c.Context.Pooling = llama.PoolingRank
	}
	return err
}
