// Package infer runs a prompt through the scheduler and turns its tokens into text, for every protocol.
package infer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"sync"
	"sync/atomic"
	"time"

	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/server/internal/explain"
	"simmer/server/internal/slotfile"
	"simmer/slots"
)

// Scheduler is a slots.Scheduler, or what stands in for one when requests are only to be explained.
type Scheduler interface {
	Shape() llama.Shape
	Run(context.Context, slots.Request, slots.Generator) (slots.Result, error)
	Prepare(slots.Request, []llama.Token)
	Erase(context.Context, slots.Request) error
	Stats() slots.Stats
}

// Backend is a loaded model with all that serving it takes.
type Backend struct {
	Path string
	// Names are what clients call the model; replies carry the first.
	Names    []string
	Tags     []string
	Build    string
	LoadedAt time.Time
	Info     llama.ModelInfo
	Vocab    *llama.Vocab
	Template *chat.Template
	// ToolTemplate is for conversations with tools. It is nil if the model has no separate one.
	ToolTemplate *chat.Template
	Scheduler    Scheduler
	Defaults     Params
	// IdlePrefill turns on preparing each conversation's next turn.
	IdlePrefill bool
	// SortTools and Pinner, which may be nil, stabilize prompts.
	SortTools    bool
	Pinner       *chat.Pinner
	Explanations *explain.Log
	// PingInterval is the longest that a stream may be silent. 0 or less means that there is no limit.
	PingInterval time.Duration
	// These are described at server.Model.
	NoPrefillAssistant, SPMInfill, Special, SkipChatParsing bool
	Media                                                   Media
	Embedding                                               Embedding
	LoRA, ControlVectors                                    []Adapter
	Retained                                                *Retained
	ContextShift                                            bool
	InfillSize                                              int
	// SlotDir is empty if slots cannot be saved, and ModelID is then unset.
	SlotDir string
	ModelID slotfile.ModelID

	preparations sync.WaitGroup
	preparing    atomic.Int64
}

// Name is the model's name in replies.
func (b *Backend) Name() string { return b.Names[0] }

// ContextSize is the most tokens in a prompt and its reply together.
func (b *Backend) ContextSize() int { return b.Scheduler.Shape().SequenceSize }

// Stats is the scheduler's, with the idle-time work that is still being rendered.
func (b *Backend) Stats() slots.Stats {
	preparing := int(b.preparing.Load())
	stats := b.Scheduler.Stats()
	stats.IdleWork += preparing
	return stats
}

// Wait returns once no work in the background uses the model.
func (b *Backend) Wait() { b.preparations.Wait() }

type tenantKey struct{}

// WithKey notes the API key that a request was accepted with.
func WithKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, tenantKey{}, sha256.Sum256([]byte(key)))
}

// Tenant names a request's API key, and does not give it away.
func Tenant(ctx context.Context) string { return Namespace(ctx, "") }

// Owner is a hash of a request's API key, or zero if the server tells no keys apart.
func Owner(ctx context.Context) (owner [sha256.Size]byte) {
	if tenant := Tenant(ctx); tenant != Tenant(WithKey(ctx, "")) {
		owner = sha256.Sum256([]byte(tenant))
	}
	return owner
}

// Namespace names the part of the cache for a request's API key and salt, and gives neither away.
func Namespace(ctx context.Context, salt string) string {
	tenant, _ := ctx.Value(tenantKey{}).([sha256.Size]byte)
	sum := sha256.Sum256(append(tenant[:], salt...))
	return hex.EncodeToString(sum[:])
}
