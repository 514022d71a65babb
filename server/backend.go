package server

import (
	"cmp"
	"encoding/json/jsontext"
	"net/http"
	"path/filepath"

	"simmer/llama"
	"simmer/server/internal/adapter"
	"simmer/server/internal/chat"
	"simmer/server/internal/embed"
	"simmer/server/internal/generate"
	"simmer/server/internal/loaded"
	"simmer/server/internal/media"
	"simmer/server/internal/native"
	"simmer/server/internal/saved"
	"simmer/server/internal/slotfile"
	"simmer/server/internal/wire"
	"simmer/slots"
)

// scheduler is a slots.Scheduler, or what stands in for one when requests are only to be explained.
type scheduler interface {
	generate.Scheduler
	Shape() llama.Shape
}

// backend is the parts that serve one loaded model. A handler is given only the one that it uses.
type backend struct {
	model     *loaded.Model
	runner    *generate.Runner
	completer *generate.Completer
	chatter   *generate.Chatter
	embedder  *embed.Embedder
	holdings  *holdings
}

var (
	withModel      = using(func(b *backend) *loaded.Model { return b.model })
	withCompleter  = using(func(b *backend) *generate.Completer { return b.completer })
	withChatter    = using(func(b *backend) *generate.Chatter { return b.chatter })
	withEmbedder   = using(func(b *backend) *embed.Embedder { return b.embedder })
	withLoRA       = using(func(b *backend) adapter.Group { return b.runner.Adapters.LoRA })
	withSavedSlots = using(func(b *backend) native.SavedSlots {
		return native.SavedSlots{Slots: b.runner.Saved, Restore: b.runner.Restore}
	})
	withSlotStatus = using(func(b *backend) native.SlotStatus {
		return native.SlotStatus{Stats: b.stats, ContextSize: b.model.ContextSize(), Speculative: b.runner.Defaults.DraftTypes != ""}
	})
)

// using returns what binds a handler to its part of a backend.
func using[Part any](part func(*backend) Part) func(func(Part, *wire.Reply, *http.Request) error) modelHandler {
	return func(handle func(Part, *wire.Reply, *http.Request) error) modelHandler {
		return func(b *backend, reply *wire.Reply, r *http.Request) error { return handle(part(b), reply, r) }
	}
}

func (s *Server) newBackend(m Model, scheduler scheduler) (*backend, error) {
	model, err := m.describe(scheduler.Shape())
	if err != nil {
		return nil, err
	}
	adapters, store := s.retain(model, m.Adapters)
	savedSlots := &saved.Slots{Model: model, Scheduler: m.Scheduler, Store: store, Explanations: s.explanations, Dir: m.SlotDir}
	if savedSlots.Enabled() {
		if savedSlots.ModelID, err = slotfile.Identify(llama.ModelFiles(m.Path)[0]); err != nil {
			return nil, err
		}
	}
	runner := &generate.Runner{
		Model: model, Scheduler: scheduler, Defaults: m.defaults(), Adapters: adapters, Saved: savedSlots, Explanations: s.explanations,
		PingInterval: cmp.Or(m.PingInterval, defaultPingInterval), Special: m.Special, ContextShift: m.ContextShift,
		History: s.historyOf(m, model.Name()),
	}
	b := &backend{
		model: model, runner: runner,
		completer: &generate.Completer{Runner: runner, SPMInfill: m.SPMInfill, InfillSize: m.InfillSize},
		chatter: &generate.Chatter{
			Runner: runner, IdlePrefill: !m.NoIdlePrefill, SortTools: m.StabilizeTools,
			NoPrefillAssistant: m.NoPrefillAssistant, SkipChatParsing: m.SkipChatParsing,
		},
		embedder: &embed.Embedder{
			Model: model, Scheduler: m.Scheduler, Adapters: adapters,
			Enabled: m.Embedding.Enabled, Norm: *cmp.Or(m.Embedding.Norm, new(2)), RerankTemplate: m.Model.RerankTemplate(),
		},
	}
	if m.StabilizeVolatile {
		b.chatter.Pinner = s.pinner
	}
	if m.Scheduler != nil {
		b.embedder.Embedding = m.Scheduler.EmbeddingShape()
	}
	return b, runner.CheckDefaults()
}

func (m Model) describe(shape llama.Shape) (model *loaded.Model, err error) {
	model = &loaded.Model{
		Path: m.Path, Names: m.Names, Tags: m.Tags, Build: llama.Engine().BuildInfo, Info: m.Model.Info(), Shape: shape, Vocab: m.Model.Vocab(),
		Projector: m.Media.Projector, ImageSources: media.Sources{Dir: m.Media.Dir, Hosts: m.Media.Hosts},
	}
	if len(m.Names) == 0 {
		model.Names = []string{filepath.Base(m.Path)}
	}
	if m.NoJinja {
		if m.ChatTemplate, err = chat.NearestBuiltin(cmp.Or(m.ChatTemplate, model.Info.ChatTemplate)); err != nil {
			return nil, err
		}
	}
	variables := jsontext.Value(m.Variables())
	model.Template, err = chat.NewTemplate(cmp.Or(m.ChatTemplate, model.Info.ChatTemplate), variables, model.Vocab)
	if err == nil && m.ChatTemplate == "" && model.Info.ToolTemplate != "" {
		model.ToolTemplate, err = chat.NewTemplate(model.Info.ToolTemplate, variables, model.Vocab)
	}
	return model, err
}

// retained is what a model's clients have set, which outlives an unload.
type retained struct {
	lora, controlVectors adapter.Scales
	slots                *saved.Store
}

// retain gives a model that was loaded before the scales and slots that its clients left.
func (s *Server) retain(model *loaded.Model, adapters []Adapter) (set adapter.Set, _ *saved.Store) {
	fresh := &retained{slots: saved.NewStore()}
	identity := model.Name() + "\n" + model.Path
	for _, a := range adapters {
		group, scales := &set.ControlVectors, &fresh.controlVectors
		if a.Adapter.IsLoRA() {
			group, scales = &set.LoRA, &fresh.lora
		}
		group.Loaded = append(group.Loaded, adapter.Adapter{Adapter: a.Adapter, Path: a.Path})
		scales.Add(a.Scale)
		identity += "\n" + a.Adapter.ID()
	}
	found, _ := s.retained.LoadOrStore(identity, fresh)
	kept := found.(*retained)
	set.LoRA.Scales, set.ControlVectors.Scales = &kept.lora, &kept.controlVectors
	return set, kept.slots
}

func (b *backend) description() *description {
	defaults := b.runner.NewParams()
	_ = b.runner.Resolve(&defaults) // newBackend has checked them
	return &description{native.List(b.model, b.embedder.Embeds(), b.embedder.Reranks()), native.Properties(b.model, defaults)}
}

// stats is the scheduler's, with the idle-time work that is still being rendered.
func (b *backend) stats() slots.Stats {
	// In this order, a turn that is handed over meanwhile is not missed.
	preparing := b.chatter.Preparing()
	stats := b.runner.Scheduler.Stats()
	stats.IdleWork += preparing
	return stats
}
