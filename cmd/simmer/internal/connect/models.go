package connect

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"simmer/cmd/simmer/internal/api"
)

// model is what a client must know of one.
type model struct {
	name string
	// context is the most tokens that one request can hold. A server knows it once it has loaded the model.
	context int
	// isAssumed means that context is another model's.
	isAssumed bool
}

// outputLimit is the room that a client keeps for a reply. Their own 32,000 would leave a small context none for the prompt.
func (m model) outputLimit() int { return min(32000, m.context/4) }

// modelList is the reply of /v1/models.
type modelList struct {
	Data []listedModel `json:"data"`
	// Models are the same in Ollama's shape, which alone says what each can do.
	Models []struct {
		Capabilities []string `json:"capabilities"`
	} `json:"models"`
}

type listedModel struct {
	ID      string   `json:"id"`
	Aliases []string `json:"aliases"`
	Meta    struct {
		Context int `json:"n_ctx"`
	} `json:"meta"`
	// Status is nil on a server with one model.
	Status *struct {
		Value  string `json:"value"`
		Failed bool   `json:"failed"`
	} `json:"status"`
}

// listModels returns those that the key may use, less those that are known not to generate text.
func (s *runningServer) listModels(ctx context.Context) (models []listedModel, err error) {
	body, err := s.get(ctx, "/v1/models")
	if err != nil {
		return nil, err
	}
	var list modelList
	isForeign := func(m listedModel) bool { return m.ID == "" || m.Status == nil && m.Meta.Context <= 0 }
	if json.Unmarshal([]byte(body), &list) != nil || list.Data == nil || slices.ContainsFunc(list.Data, isForeign) {
		return nil, fmt.Errorf("%s/v1/models lists no model with a context size: is that a Simmer server?", s.url)
	}
	for i, m := range list.Data {
		if i >= len(list.Models) || len(list.Models[i].Capabilities) == 0 || slices.Contains(list.Models[i].Capabilities, "completion") {
			models = append(models, m)
		}
	}
	if len(models) == 0 {
		return nil, fmt.Errorf("the server at %s has no model that generates text and that this key may use", s.url)
	}
	return models, nil
}

func (m listedModel) isUsable() bool {
	return m.Status == nil || !m.Status.Failed && !strings.HasPrefix(m.Status.Value, "download")
}

// choose returns the model with a name or alias. Without one, it prefers a model that need not be loaded to learn its context size.
func choose(models []listedModel, name string) (listedModel, error) {
	if name == "" {
		known := slices.IndexFunc(models, func(m listedModel) bool { return m.isUsable() && m.Meta.Context > 0 })
		if known < 0 {
			known = max(0, slices.IndexFunc(models, listedModel.isUsable))
		}
		return models[known], nil
	}
	var names []string
	for _, m := range models {
		if m.ID == name || slices.Contains(m.Aliases, name) {
			return m, nil
		}
		names = append(names, fmt.Sprintf("%q", m.ID))
	}
	return listedModel{}, fmt.Errorf("--model %q is not among the models that generate text for this key: choose %s", name, strings.Join(names, ", "))
}

// setModels takes the default model and the others. It has only the default one loaded, since a load may unload a model that others are using.
func (s *runningServer) setModels(ctx context.Context, listed []listedModel, name string, notes io.Writer) error {
	chosen, err := choose(listed, name)
	if err != nil {
		return err
	}
	s.model = model{name: chosen.ID, context: chosen.Meta.Context}
	if s.context == 0 {
		fmt.Fprintf(notes, "Loading %q, to learn its context size.\n", s.name)
		if s.context, err = s.loadForContext(ctx); err != nil {
			return fmt.Errorf("cannot learn the context size of %q: %w", s.name, err)
		}
	}
	s.models = []model{s.model}
	for _, m := range listed {
		switch {
		case m.ID == chosen.ID || !m.isUsable():
		case m.Meta.Context > 0:
			s.models = append(s.models, model{name: m.ID, context: m.Meta.Context})
		default:
			s.models = append(s.models, model{name: m.ID, context: s.context, isAssumed: true})
		}
	}
	return nil
}

// loadForContext has no time limit, since a large model takes minutes.
func (s *runningServer) loadForContext(ctx context.Context) (int, error) {
	reply, err := api.Client{URL: s.url, Key: s.key}.Open(ctx, "/props?model="+url.QueryEscape(s.name), "")
	if err != nil {
		return 0, err
	}
	defer reply.Close()
	body, err := io.ReadAll(io.LimitReader(reply, 64<<20))
	size := int(gjson.GetBytes(body, "default_generation_settings.n_ctx").Int())
	if err == nil && size <= 0 {
		err = fmt.Errorf("%s/props gives none", s.url)
	}
	return size, err
}

// modelNotes say what a client's configuration leaves out or assumes.
func (s runningServer) modelNotes(listsAll bool) (notes string) {
	for _, m := range s.models[1:] {
		switch {
		case !listsAll:
			notes += fmt.Sprintf("This client takes one model. For %q, run connect again with --model.\n", m.name)
		case m.isAssumed:
			notes += fmt.Sprintf("%q has not been loaded yet, so it is given the context size of %q. Run connect again once it has been used.\n", m.name, s.name)
		}
	}
	return notes
}

// eachModel joins a line of JSON for each model.
func (s runningServer) eachModel(line func(model) string) string {
	lines := make([]string, len(s.models))
	for i, m := range s.models {
		lines[i] = line(m)
	}
	return strings.Join(lines, ",\n        ")
}
