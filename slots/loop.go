package slots

import (
	"context"
	"fmt"
	"slices"
	"time"

	"simmer/llama"
	"simmer/slots/internal/draft"
	"simmer/slots/internal/plan"
	"simmer/slots/internal/pool"
)

// defaultHangTime is far above one batch of the largest model on a slow CPU.
const defaultHangTime = 15 * time.Minute

// loop is the scheduler's goroutine.
type loop struct {
	*Scheduler
	world  *plan.World
	pool   *pool.Pool
	drafts *draft.Drafter
	// watchdog runs while the engine has a step.
	watchdog *time.Timer
	// closeBy is set once the loop only saves the pool. closeCause is what its requests are then told.
	closeBy    context.Context
	closeCause error
}

func newLoop(s *Scheduler) *loop {
	l := &loop{Scheduler: s, world: plan.NewWorld(s.options.planShape(s.shape), s.cache), closeCause: ErrClosed}
	l.drafts = draft.New(s.options.Drafting, s.shape, s.options.Log)
	l.pool = pool.New(s.engine, s.cache, l.drafts, s.options.Log, s.options.weightsTouched)
	l.watchdog = time.AfterFunc(s.options.hangTime, func() {
		s.options.reportLoss(fmt.Errorf("the device has not answered for %v", s.options.hangTime))
	})
	l.watchdog.Stop()
	l.report()
	return l
}

func (l *loop) run() {
	defer l.pool.Close()
	for l.receive(time.Now()) {
		step := l.world.Next(time.Now())
		done := l.execute(step)
		l.world.Commit(step, done)
		l.report()
		if len(step.Ops) == 0 && !l.await(step.WakeAt) {
			return
		}
	}
}

// receive tells the world what has happened outside of it. It reports false when the loop must end.
func (l *loop) receive(now time.Time) bool {
	l.checkEngine()
	letters, closeBy := l.inbox.take()
	for _, letter := range letters {
		if letter.change != nil {
			letter.change(l)
		}
		if letter.job != nil {
			l.world.Add(letter.job)
		} else {
			l.world.AddTask(letter.task)
		}
	}
	l.world.EndIf(func(j *plan.Job) error { return j.Owner.(*pool.Work).Context.Err() }, now)
	if l.closeBy = closeBy; closeBy != nil {
		l.world.Close(l.closeCause, now)
	}
	l.report()
	return closeBy == nil || closeBy.Err() == nil && l.options.outlives() && l.pool.DeviceErr == nil
}

// checkEngine stops the scheduler if the device or the weights are lost.
func (l *loop) checkEngine() {
	switch {
	case l.closeBy != nil:
	case l.pool.DeviceErr != nil:
		l.inbox.close(context.Background())
		l.options.reportLoss(fmt.Errorf("the device no longer computes: %w", l.pool.DeviceErr))
	case l.options.weightsTouched():
		l.recheckWeights()
	}
}

func (l *loop) execute(step plan.Step) plan.Done {
	// A task may be many batches.
	if !slices.ContainsFunc(step.Ops, func(op plan.Op) bool { _, isTask := op.(plan.RunTask); return isTask }) {
		l.watchdog.Reset(l.options.hangTime)
		defer l.watchdog.Stop()
	}
	return l.pool.Execute(step)
}

// report publishes first, since whoever is told that a job is done must find it counted.
func (l *loop) report() {
	l.inbox.publish(l.world)
	for _, notice := range l.world.TakeNotices() {
		if work := notice.Owner.(*pool.Work); notice.Ended {
			work.Ended <- notice
		} else {
			work.Generator.Begin(notice.Result.Cached)
		}
	}
}

// await waits for something to do. It reports false if nothing ever will be.
func (l *loop) await(wakeAt time.Time) bool {
	var due <-chan time.Time
	switch {
	case l.closeBy == nil && l.world.IsIdle() && l.queueOutdated():
		return true
	case !wakeAt.IsZero():
		due = time.After(time.Until(wakeAt))
	case l.closeBy != nil:
		return false
	}
	select {
	case <-l.inbox.wake:
	case <-due:
	}
	return true
}

// queueOutdated queues a conversation that another engine version stored, and reports false if none is left.
func (l *loop) queueOutdated() bool {
	if l.options.NoIdleWork {
		return false
	}
	outdated, found := l.cache.NextOutdated()
	if !found {
		return false
	}
	request, isKnown := requestIn(outdated.Namespace, l.options.Adapters)
	request.Prompt, request.Marks = outdated.Tokens, outdated.Checkpoints
	// An image is not stored, and is encoded again when a request brings it.
	if image := slices.IndexFunc(request.Prompt, llama.IsImageToken); image >= 0 {
		request.Prompt = request.Prompt[:image]
	}
	if j, _, err := request.job(context.Background(), nil, l.shape); isKnown && err == nil {
		j.Score = outdated.Score
		l.world.Add(j)
	}
	return true
}
