// Package loaded describes a model that is in memory. It runs nothing.
package loaded

import (
	"cmp"

	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/server/internal/media"
	"simmer/server/internal/output"
)

// Model is what does not change while a model is loaded.
type Model struct {
	Path string
	// Names are what clients call the model; replies carry the first.
	Names    []string
	Tags     []string
	Build    string
	Info     llama.ModelInfo
	Shape    llama.Shape
	Vocab    *llama.Vocab
	Template *chat.Template
	// ToolTemplate is for conversations with tools. It is nil if the model has no separate one.
	ToolTemplate *chat.Template
	// Projector is nil if the model takes no images.
	Projector    *llama.Projector
	ImageSources media.Sources
}

// Name is the model's name in replies.
func (m *Model) Name() string { return m.Names[0] }

// ContextSize is the most tokens in a prompt and its reply together.
func (m *Model) ContextSize() int { return m.Shape.SequenceSize }

// Generates is false for an encoder.
func (m *Model) Generates() bool { return !m.Shape.EncoderOnly }

// TakesImages reports whether a prompt may have images.
func (m *Model) TakesImages() bool { return m.Projector != nil }

// Templates returns the one or two that the model has.
func (m *Model) Templates() []*chat.Template {
	if m.ToolTemplate == nil {
		return []*chat.Template{m.Template}
	}
	return []*chat.Template{m.Template, m.ToolTemplate}
}

// CallOrigin says whether the model calls tools in its own syntax.
func (m *Model) CallOrigin() output.Origin {
	return cmp.Or(m.ToolTemplate, m.Template).Format().Origin()
}

// TemplateFor returns the one that renders a conversation.
func (m *Model) TemplateFor(c chat.Conversation) *chat.Template {
	if len(c.Tools) > 0 && m.ToolTemplate != nil {
		return m.ToolTemplate
	}
	return m.Template
}
