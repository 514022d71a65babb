package responses

import (
	"strconv"
	"strings"
	"time"

	"simmer/server/internal/generate"
	"simmer/server/internal/wire"
)

// The statuses of a response. All but the last are also those of an item.
const (
	inProgress = "in_progress"
	completed  = "completed"
	incomplete = "incomplete"
	failed     = "failed"
)

type response struct {
	ID                string            `json:"id"`
	Object            string            `json:"object"`
	CreatedAt         int64             `json:"created_at"`
	CompletedAt       *int64            `json:"completed_at"`
	Model             string            `json:"model"`
	Status            string            `json:"status"`
	Error             *wire.Object      `json:"error"`
	IncompleteDetails *wire.Object      `json:"incomplete_details"`
	Output            []wire.Object     `json:"output"`
	Usage             *wire.Object      `json:"usage"`
	Timings           *generate.Timings `json:"timings,omitzero"`
	Temperature       float32           `json:"temperature"`
	TopP              float32           `json:"top_p"`
	Background        bool              `json:"background"`
	Truncation        string            `json:"truncation"`
	settings
}

const responsePrefix = "resp_"

func newResponse(model string, q *request) response {
	return response{
		ID: wire.NewID(responsePrefix), Object: "response", CreatedAt: time.Now().Unix(), Model: model, Status: inProgress,
		Temperature: q.Temperature, TopP: q.TopP, Truncation: "disabled", settings: q.settings,
	}
}

// itemID has the response's own id in it, so that an item_reference needs no index.
func (r *response) itemID(prefix string, index int) string {
	return prefix + "_" + strings.TrimPrefix(r.ID, responsePrefix) + "_" + strconv.Itoa(index)
}

func responseIDOf(itemID string) string {
	_, rest, _ := strings.Cut(itemID, "_")
	random, _, _ := strings.Cut(rest, "_")
	return responsePrefix + random
}

func (r *response) account(s generate.Summary) {
	r.Timings = new(s.Timings())
	r.Usage = &wire.Object{
		"input_tokens": s.PromptTokens, "input_tokens_details": wire.Object{"cached_tokens": s.Cached, "cache_write_tokens": 0},
		"output_tokens": s.Generated, "output_tokens_details": wire.Object{"reasoning_tokens": s.ReasoningTokens},
		"total_tokens": s.PromptTokens + s.Generated,
	}
}
