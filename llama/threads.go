package llama

// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
)

// Workers says how a team of threads is scheduled. The zero value leaves that to the system.
// Under OpenMP, a team of one thread is neither pinned nor given a priority.
type Workers struct {
	// CPUs are those that the team may run on. With Strict, each thread keeps to one of them.
	CPUs   []int
	Strict bool
	// Priority is from -1, low, to 3, real-time.
	Priority int
	// Poll, from 0 to 100, is how long a thread spins for work before it sleeps.
	Poll *int
}

func (w Workers) isZero() bool { return len(w.CPUs) == 0 && w.Priority == 0 && w.Poll == nil }

func (w Workers) validate() error {
	switch {
	case len(w.CPUs) > 0 && (slices.Min(w.CPUs) < 0 || slices.Max(w.CPUs) >= C.GGML_MAX_N_THREADS):
		return fmt.Errorf("CPUs are numbered from 0 to %d", C.GGML_MAX_N_THREADS-1)
	case w.Priority < C.GGML_SCHED_PRIO_LOW || w.Priority > C.GGML_SCHED_PRIO_REALTIME:
		return errors.New("the priority must be between -1 and 3")
	case w.Poll != nil && (*w.Poll < 0 || *w.Poll > 100):
		return errors.New("the polling level must be between 0 and 100")
	}
	return nil
}

func (w Workers) params(threads int) (C.struct_ggml_threadpool_params, error) {
	params := C.ggml_threadpool_params_default(C.int(threads))
	for _, cpu := range w.CPUs {
		params.cpumask[cpu] = true
	}
	if w.Poll != nil {
		params.poll = C.uint32_t(*w.Poll)
	}
	params.strict_cpu, params.prio = C.bool(w.Strict), C.enum_ggml_sched_priority(w.Priority)
	// A pool takes in the thread that starts it, which must be the one that decodes.
	params.paused = true
	C.shim_threadpool_restrict(&params)
	if len(w.CPUs) > 0 && !slices.Contains(params.cpumask[:], true) {
		return params, fmt.Errorf("this process may run on none of the CPUs given, the lowest of which is %d", slices.Min(w.CPUs))
	}
	return params, nil
}

// threadPools must outlive their context.
type threadPools []C.ggml_threadpool_t

func (pools threadPools) free() {
	for _, pool := range pools {
		C.shim_threadpool_free(pool)
	}
}

func (pools threadPools) attach(c *C.struct_llama_context) {
	if len(pools) > 0 {
		C.llama_attach_threadpool(c, pools[0], pools[len(pools)-1])
	}
}

func attachThreadPools(c *C.struct_llama_context, o ContextOptions) (pools threadPools, err error) {
	if o.Workers.isZero() && o.BatchWorkers.isZero() {
		return nil, nil
	}
	single, err := o.Workers.params(o.Threads)
	if err != nil {
		return nil, err
	}
	batch, err := o.BatchWorkers.params(o.BatchThreads)
	if err != nil {
		return nil, err
	}
	if int(single.prio) != o.Workers.Priority || int(batch.prio) != o.BatchWorkers.Priority {
		slog.Warn("threads keep their normal priority: a higher one needs CAP_SYS_NICE, or a higher ulimit -r")
	}
	for _, params := range slices.Compact([]C.struct_ggml_threadpool_params{single, batch}) {
		pool := C.shim_threadpool_new(params)
		if pool == nil {
			pools.free()
			return nil, errors.New("the engine cannot create a thread pool")
		}
		pools = append(pools, pool)
	}
	pools.attach(c)
	return pools, nil
}
