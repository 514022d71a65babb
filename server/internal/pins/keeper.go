// Package pins keeps the system prompts and tools that a model is to have cached at all times.
package pins

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"simmer/server/internal/fault"
	"simmer/server/internal/generate"
	"simmer/slots"
)

const maxPins = 32

// Keeper has the pins of one load of a model. It is safe for concurrent use.
// Its methods but List, Has and Budget are for those who hold the model.
type Keeper struct {
	log    *slog.Logger
	model  string
	budget int64

	// changing lets one change run at a time, and guards chatter and records. It is taken before mu.
	changing sync.Mutex
	chatter  *generate.Chatter
	records  records

	mu sync.Mutex
	// entries are replaced, and never changed.
	entries map[string]*entry
	// removedFiles names the pins of files that stay removed until the server restarts.
	removedFiles map[string]bool
	// setting is what currentSetting was when the pins were rendered.
	setting string
}

type entry struct {
	Definition
	isFile   bool
	rendered slots.PinRequest
	// pin is nil after failure, and once the model has left memory.
	pin     *slots.Pin
	failure error
}

// Start begins to bring in the pins of files, and those that were added before: under previous, which may be nil, or else before a restart.
// It fails if one of the files cannot be pinned.
func Start(chatter *generate.Chatter, scheduler *slots.Scheduler, files []Definition, previous *Keeper, log *slog.Logger) (*Keeper, error) {
	k := &Keeper{
		log: log, model: chatter.Name(), budget: scheduler.PinBudget(), chatter: chatter, records: newRecords(scheduler, chatter.Name()),
		entries: map[string]*entry{}, removedFiles: map[string]bool{},
	}
	if !chatter.Generates() {
		return k, nil
	}
	k.setting = k.currentSetting()
	added := k.inherit(previous)
	for _, d := range files {
		if k.entries[d.Name] != nil {
			return nil, fmt.Errorf("--pin: two files have the name %s", d.Name)
		}
		if k.removedFiles[d.Name] {
			continue
		}
		if k.entries[d.Name] = k.start(d, true); k.entries[d.Name].failure != nil {
			return nil, fmt.Errorf("--pin %s: %w", d.Name, k.entries[d.Name].failure)
		}
	}
	for _, d := range added {
		if k.entries[d.Name] == nil {
			k.entries[d.Name] = k.start(d, false)
		}
	}
	for _, e := range k.entries {
		go k.report(e)
	}
	return k, nil
}

// inherit returns the pins that were added by a request.
func (k *Keeper) inherit(previous *Keeper) (added []Definition) {
	if previous == nil {
		added, err := k.records.readAll()
		if err != nil {
			k.log.Warn("cannot read a pin from the cache folder: remove its file, and pin it again", "model", k.model, "cause", err)
		}
		return added
	}
	previous.mu.Lock()
	defer previous.mu.Unlock()
	maps.Copy(k.removedFiles, previous.removedFiles)
	for _, e := range previous.entries {
		if !e.isFile {
			added = append(added, e.Definition)
		}
	}
	return added
}

func (k *Keeper) start(d Definition, isFile bool) *entry {
	e := &entry{Definition: d, isFile: isFile}
	if e.rendered, e.failure = d.render(k.chatter); e.failure == nil {
		e.pin, e.failure = k.records.scheduler.Pin(e.rendered)
	}
	return e
}

// report logs how a pin ends up, unless it is removed or its model leaves first.
func (k *Keeper) report(e *entry) {
	err := e.failure
	if err == nil {
		err = e.pin.Wait(context.Background())
	}
	switch {
	case err == nil:
		k.log.Info("pinned", "name", e.Name, "model", k.model, "tokens", len(e.rendered.Tokens), "size", humanize.IBytes(uint64(e.pin.Status().Bytes)))
	case !isInterruption(err):
		k.log.Error("cannot pin", "name", e.Name, "model", k.model, "cause", k.explain(err))
	}
}

func isInterruption(err error) bool {
	return errors.Is(err, slots.ErrClosed) || errors.Is(err, context.Canceled)
}

func (k *Keeper) explain(err error) error {
	if errors.Is(err, slots.ErrPinBudget) {
		return fault.Invalid("%v, of %s: remove another pin, or raise --pin-ram", slots.ErrPinBudget, humanize.IBytes(uint64(k.budget)))
	}
	return err
}

func (k *Keeper) get(name string) *entry {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.entries[name]
}

func (k *Keeper) put(e *entry) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.entries[e.Name] = e
}

func (k *Keeper) all() []*entry {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.SortedFunc(maps.Values(k.entries), func(a, b *entry) int { return cmp.Compare(a.Name, b.Name) })
}

// Add returns once a pin is ready. If ctx ends first, the pin is still made.
func (k *Keeper) Add(ctx context.Context, d Definition) (Listing, error) {
	e, err := k.admit(context.WithoutCancel(ctx), d)
	if err != nil {
		return Listing{}, err
	}
	go k.report(e)
	switch err := e.pin.Wait(ctx); {
	case err == nil:
		return k.describe(e), nil
	case isInterruption(err):
		return Listing{}, fault.New(fault.Unavailable, "the pin was removed, or the server stopped, before it was ready")
	default:
		return Listing{}, errors.Join(k.explain(err), k.remove(ctx, d.Name, e))
	}
}

func (k *Keeper) admit(ctx context.Context, d Definition) (*entry, error) {
	k.changing.Lock()
	defer k.changing.Unlock()
	switch {
	case k.Has(d.Name):
		return nil, fault.Invalid("there is a pin of that name: DELETE /cache/pins/%s removes it", d.Name)
	case len(k.all()) >= maxPins:
		return nil, fault.Invalid("a model can have %d pins", maxPins)
	}
	e := k.start(d, false)
	if e.failure != nil {
		return nil, e.failure
	}
	if err := k.records.write(ctx, d); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot keep it in the cache folder: %w", err), e.pin.Remove(ctx))
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	// It may have been rendered under another setting than the others.
	k.entries[d.Name], k.setting = e, ""
	return e, nil
}

// Has reports whether there is a pin of that name.
func (k *Keeper) Has(name string) bool { return k.get(name) != nil }

// Remove takes a pin and its state away, if it is there.
func (k *Keeper) Remove(ctx context.Context, name string) error { return k.remove(ctx, name, nil) }

// remove leaves the name alone if only is set, and it has become another entry's.
func (k *Keeper) remove(ctx context.Context, name string, only *entry) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	e := k.get(name)
	if e == nil || only != nil && e != only {
		return nil
	}
	if err := k.records.remove(name); err != nil {
		return err
	}
	k.mu.Lock()
	delete(k.entries, name)
	if e.isFile {
		k.removedFiles[name] = true
	}
	k.mu.Unlock()
	if e.pin == nil {
		return nil
	}
	return e.pin.Remove(ctx)
}

// currentSetting stands for what can change a pin's state while the model is loaded: the date in a template, and the default adapters.
func (k *Keeper) currentSetting() string {
	placement := k.chatter.Defaults.Placement
	_ = k.chatter.Adapters.Resolve(&placement) // the defaults have been checked
	return time.Now().Format(time.DateOnly) + placement.Variant()
}

// Refresh replaces the pins that requests no longer begin with.
func (k *Keeper) Refresh(ctx context.Context) {
	isCurrent := func(setting string) bool {
		k.mu.Lock()
		defer k.mu.Unlock()
		return len(k.entries) == 0 || k.setting == setting
	}
	setting := k.currentSetting()
	if isCurrent(setting) {
		return
	}
	k.changing.Lock()
	defer k.changing.Unlock()
	if isCurrent(setting) {
		return
	}
	for _, old := range k.all() {
		now, err := old.render(k.chatter)
		if err != nil || slices.Equal(now.Tokens, old.rendered.Tokens) && slices.Equal(now.Adapters, old.rendered.Adapters) {
			continue
		}
		// The old one goes first, since the budget may not hold both.
		if old.pin != nil {
			if err := old.pin.Remove(ctx); err != nil {
				k.log.Warn("cannot remove the state that a pin had", "name", old.Name, "model", k.model, "cause", err)
			}
		}
		e := k.start(old.Definition, old.isFile)
		k.put(e)
		go k.report(e)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.setting = setting
}

// Close lets go of the model, once no one holds it. The pins can still be listed, and passed on to Start.
func (k *Keeper) Close() {
	k.changing.Lock()
	defer k.changing.Unlock()
	k.chatter, k.records = nil, records{}
	for _, e := range k.all() {
		k.put(&entry{Definition: e.Definition, isFile: e.isFile, rendered: slots.PinRequest{Tokens: e.rendered.Tokens}, failure: e.failure})
	}
}
