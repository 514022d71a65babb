package roster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// stage has models whose every step takes a second of the test's own clock, and checks the invariants at each.
type stage struct {
	*Roster
	t      *testing.T
	byName map[string]*Model

	mu       sync.Mutex
	events   []string
	resident map[string]bool
	users    map[string]int
	// broken holds the steps that fail, such as "load a".
	broken map[string]bool
}

var errBroken = errors.New("broken")

func play(t *testing.T, max int, sleepAfter time.Duration, script func(*testing.T, *stage)) {
	synctest.Test(t, func(t *testing.T) {
		s := &stage{t: t, byName: map[string]*Model{}, resident: map[string]bool{}, users: map[string]int{}, broken: map[string]bool{}}
		var models []*Model
		for _, name := range []string{"a", "b", "c", "d"} {
			s.byName[name] = &Model{
				SleepAfter: sleepAfter,
				Check:      func(context.Context) error { return s.step("check "+name, func() {}) },
				Stop:       func(context.Context) error { return s.step("stop "+name, func() {}) },
				Load: func(context.Context) error {
					return s.step("load "+name, func() {
						assert.False(t, s.resident[name])
						assert.Less(t, len(s.resident), max)
						s.resident[name] = true
					})
				},
				Unload: func(context.Context) {
					_ = s.step("unload "+name, func() {
						assert.Zero(t, s.users[name])
						delete(s.resident, name)
					})
				},
			}
			models = append(models, s.byName[name])
		}
		s.Roster = New(max, models)
		script(t, s)
		require.NoError(t, s.Close(t.Context()))
		time.Sleep(time.Hour)
	})
}

func (s *stage) step(event string, effect func()) error {
	time.Sleep(time.Second)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broken[event] {
		return errBroken
	}
	if effect(); !strings.HasPrefix(event, "check") {
		s.events = append(s.events, event)
	}
	return nil
}

// use is a request that takes this long.
func (s *stage) use(ctx context.Context, name string, duration time.Duration) error {
	if err := s.Hold(ctx, s.byName[name]); err != nil {
		return err
	}
	defer s.Release(s.byName[name])
	count := func(change int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		assert.True(s.t, s.resident[name])
		s.users[name] += change
	}
	count(1)
	time.Sleep(duration)
	count(-1)
	return nil
}

func (s *stage) call(names ...string) {
	for _, name := range names {
		assert.NoError(s.t, s.use(s.t.Context(), name, time.Second))
	}
}

// start begins a request, and returns once it runs or waits.
func (s *stage) start(name string, duration time.Duration) <-chan error {
	done := make(chan error, 1)
	go func() { done <- s.use(s.t.Context(), name, duration) }()
	synctest.Wait()
	return done
}

func (s *stage) expect(events string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	require.Equal(s.t, events, strings.Join(s.events, ", "))
	s.events = nil
}

func (s *stage) status(name string) Status {
	status, _ := s.Status(s.byName[name])
	return status
}

func TestTheLeastRecentlyUsedIdleModelMakesRoom(t *testing.T) {
	play(t, 2, 0, func(t *testing.T, s *stage) {
		s.call("a", "b", "a", "c")
		s.expect("load a, load b, unload b, load c")
		long := s.start("a", time.Hour)
		s.call("c", "d")
		s.expect("unload c, load d")
		require.NoError(t, <-long)
	})
}

func TestRequestsShareALoadThatOutlivesTheFirst(t *testing.T) {
	play(t, 1, 0, func(t *testing.T, s *stage) {
		impatient, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, s.use(impatient, "a", 0), context.DeadlineExceeded)
		require.Equal(t, Loading, s.status("a"))
		require.NoError(t, errors.Join(wait(s.start("a", 0), s.start("b", 0), s.start("a", 0))...))
		s.expect("load a, unload a, load b")
	})
}

func wait(requests ...<-chan error) (errs []error) {
	for _, done := range requests {
		errs = append(errs, <-done)
	}
	return errs
}

func TestABusyModelTakesNoRequestsAheadOfAWaitingOne(t *testing.T) {
	play(t, 1, 0, func(t *testing.T, s *stage) {
		s.call("b", "a")
		s.expect("load b, unload b, load a")
		require.NoError(t, errors.Join(wait(s.start("a", time.Minute), s.start("b", 0), s.start("a", 0))...))
		s.expect("unload a, load b, unload b, load a")

		running := s.start("a", time.Hour)
		impatient, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.Error(t, s.use(impatient, "b", 0))
		s.call("a")
		require.Empty(t, running, "a takes requests again once the other has left")
		require.NoError(t, <-running)
		s.expect("")
	})
}

func TestAFailureReachesAllWhoWaitAndIsTriedAgain(t *testing.T) {
	play(t, 1, 0, func(t *testing.T, s *stage) {
		s.broken["check b"], s.broken["load c"] = true, true
		s.call("a")
		require.Equal(t, []error{errBroken, errBroken}, wait(s.start("b", 0), s.start("b", 0)))
		s.expect("load a")
		require.Equal(t, []error{errBroken}, wait(s.start("c", 0)))
		_, failure := s.Status(s.byName["c"])
		require.Equal(t, errBroken, failure)
		clear(s.broken)
		s.call("c")
		s.expect("unload a, load c")
	})
}

func TestSleepKeepsThePlaceAndYieldsItFirst(t *testing.T) {
	play(t, 2, time.Minute, func(t *testing.T, s *stage) {
		require.NoError(t, <-s.start("a", time.Hour))
		s.expect("load a")
		time.Sleep(2 * time.Minute)
		require.Equal(t, Sleeping, s.status("a"))
		s.call("b", "c")
		s.expect("unload a, load b, load c")
		require.Equal(t, Unloaded, s.status("a"))
	})
}

func TestDismissAndCloseLeaveRunningRequestsTheirModel(t *testing.T) {
	play(t, 1, 0, func(t *testing.T, s *stage) {
		s.call("a")
		running := s.start("a", time.Minute)
		require.NoError(t, s.Dismiss(t.Context(), s.byName["a"]))
		require.NoError(t, <-running)
		s.call("b")
		running, waiting := s.start("b", time.Minute), s.start("a", 0)
		require.NoError(t, s.Close(t.Context()))
		require.Equal(t, []error{nil, ErrClosed}, wait(running, waiting))
		s.expect("load a, unload a, load b, stop b")
	})
}

func TestRandomClientsAreAllServed(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			play(t, 1+int(seed%3), 2*time.Second, func(_ *testing.T, s *stage) {
				var clients sync.WaitGroup
				for client := range uint64(6) {
					clients.Go(func() { s.wander(rand.New(rand.NewPCG(seed, client))) })
				}
				clients.Wait()
			})
		})
	}
}

func (s *stage) wander(random *rand.Rand) {
	someSeconds := func() time.Duration { return time.Duration(random.IntN(5)) * time.Second }
	for range 50 {
		time.Sleep(someSeconds())
		// Five others are ahead at most, so a fair turn comes well within this.
		ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
		switch name := string(rune('a' + random.IntN(4))); random.IntN(10) {
		case 0:
			assert.NoError(s.t, s.Dismiss(ctx, s.byName[name]))
		case 1:
			s.Request(s.byName[name])
		case 2:
			time.AfterFunc(someSeconds(), cancel)
			_ = s.use(ctx, name, someSeconds())
		default:
			assert.NoError(s.t, s.use(ctx, name, someSeconds()))
		}
		cancel()
	}
}

func TestARetiredModelFinishesItsRequestsAndTakesNoMore(t *testing.T) {
	play(t, 1, 0, func(t *testing.T, s *stage) {
		var told []Status
		s.byName["a"].Changed = func(status Status, _ error) { told = append(told, status) }
		s.call("a")
		running, waiting := s.start("a", time.Minute), s.start("b", time.Second)
		s.Retire(s.byName["a"])
		require.ErrorIs(t, s.use(t.Context(), "a", time.Second), ErrRetired)
		require.NoError(t, <-running)
		require.NoError(t, <-waiting)
		require.ErrorIs(t, s.use(t.Context(), "a", time.Second), ErrRetired)
		require.NoError(t, s.Dismiss(t.Context(), s.byName["a"]))
		require.Equal(t, []string{"load a", "unload a", "load b"}, s.events)
		require.Equal(t, []Status{Loading, Loaded, Unloaded}, told)
	})
}

func TestWaitingCountsRequestsButNotLoads(t *testing.T) {
	play(t, 1, 0, func(t *testing.T, s *stage) {
		s.call("a")
		busy, first, second := s.start("a", time.Hour), s.start("b", 0), s.start("b", 0)
		s.Request(s.byName["b"])
		synctest.Wait()
		require.Zero(t, s.Waiting(s.byName["a"]))
		require.Equal(t, 2, s.Waiting(s.byName["b"]))
		require.NoError(t, errors.Join(wait(busy, first, second)...))
		require.Zero(t, s.Waiting(s.byName["b"]))
	})
}
