package slots

import (
	"context"
	"fmt"
	"time"

	"simmer/slots/internal/disk"
)

// Mapped weights change with their file, so the files are looked at before and after each batch. A batch counts only
// if they were not touched meanwhile, and none runs on touched files until those are known to hold what they did.

// ModelFiles is a model's files, held open from before it was loaded. The zero value is none.
type ModelFiles struct{ files *disk.Model }

// OpenModel opens a model's files. Call it before loading them, and CheckNames after.
func OpenModel(paths []string) (ModelFiles, error) {
	files, err := disk.OpenModel(paths)
	return ModelFiles{files}, err
}

// CheckNames returns an error if a file was written or replaced since OpenModel.
func (m ModelFiles) CheckNames() error { return m.files.CheckNames() }

// Close closes the files. Close their scheduler first.
func (m ModelFiles) Close() { m.files.Close() }

// HashModel returns the hash that a model's state is stored under.
func HashModel(ctx context.Context, paths []string) (string, error) {
	files, err := disk.OpenModel(paths)
	if err != nil {
		return "", err
	}
	defer files.Close()
	return files.Hash(ctx)
}

func (o *Options) weightsTouched() bool { return o.Mapped && o.Model.files.Touched() }

// recheckWeights stops the scheduler if its weights are no longer those that were loaded. Requests wait meanwhile.
func (l *loop) recheckWeights() {
	l.options.Log.Info("the model's file was touched: checking that its weights are the same")
	same, err := l.options.Model.files.Recheck(l.inbox.open)
	switch {
	case l.inbox.open.Err() != nil:
	case err != nil:
		// Some weights are copies and others are mapped, so the model in memory may be neither the old one nor the new.
		// What the pool holds is sound, and is saved as the scheduler stops.
		l.closeCause = fmt.Errorf("the model's weights are lost: %w (to replace a model, rename the new file over it)", err)
		l.inbox.close(context.Background())
		l.options.reportLoss(l.closeCause)
	case !same:
		l.options.Log.Warn("emptying the cache: without the model's hash there is no telling whether its weights changed")
		l.world.ForgetAll(time.Now())
		l.cache.EmptyRAM()
	}
}
