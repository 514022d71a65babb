package native

import (
	"cmp"
	"slices"
	"strings"

	"simmer/llama"
	"simmer/server/internal/fault"
	"simmer/server/internal/jsonvalue"
)

// foreignFields are what other servers take for embeddings and reranking, and Simmer cannot honour.
// Each is refused where it would change the result.
type foreignFields struct {
	Instruction      string            `json:"instruction"`
	PromptName       string            `json:"prompt_name"`
	LateChunking     bool              `json:"late_chunking"`
	AddSpecialTokens *bool             `json:"add_special_tokens"`
	OutputDtype      string            `json:"output_dtype"`
	EmbedDtype       string            `json:"embed_dtype"`
	EmbeddingType    jsonvalue.Strings `json:"embedding_type"`

	TruncatePromptTokens int `json:"truncate_prompt_tokens"`
}

func (f foreignFields) check(inputs [][]llama.Token) error {
	switch {
	case f.Instruction != "":
		return fault.Invalid("instruction is not supported: write it into the text")
	case f.PromptName != "":
		return fault.Invalid("prompt_name is not supported: write the model's prefix into the text")
	case f.LateChunking:
		return fault.Invalid("late_chunking is not supported: each input is embedded alone")
	case !*cmp.Or(f.AddSpecialTokens, new(true)):
		return fault.Invalid("add_special_tokens must be true: to leave those tokens out, send token ids")
	}
	for _, field := range [][2]string{{"output_dtype", f.OutputDtype}, {"embed_dtype", f.EmbedDtype}, {"embedding_type", strings.Join(f.EmbeddingType, ",")}} {
		if !slices.Contains([]string{"", "float", "float32"}, field[1]) {
			return fault.Invalid("%s must be float, not %q", field[0], field[1])
		}
	}
	for i, input := range inputs {
		if f.TruncatePromptTokens > 0 && len(input) > f.TruncatePromptTokens {
			return fault.Invalid("input %d has %d tokens, more than truncate_prompt_tokens, and inputs are never cut: shorten it", i, len(input))
		}
	}
	return nil
}
