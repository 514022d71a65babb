package flags

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"simmer/llama"
)

var threadFlags = []flag{
	{"-t --threads", "N", "LLAMA_ARG_THREADS", "threads for generation (default: one per core)", automatic(func(c *Config) *int { return &c.Context.Threads })},
	{"-C --cpu-mask", "HEX", "", "CPUs for those threads, as a mask; adds to -Cr", cpuMask(func(c *Config) *[]int { return &c.Context.Workers.CPUs })},
	{"-Cr --cpu-range", "LO-HI", "", "CPUs for those threads, as a range; adds to -C", cpuRange(func(c *Config) *[]int { return &c.Context.Workers.CPUs })},
	{"--cpu-strict", "0|1", "", "keep each thread on one of those CPUs (default: 0)", toggle(func(c *Config) *bool { return &c.Context.Workers.Strict }, true)},
	{"--prio", "N", "", "their priority: -1 is low, 0 normal, 1 to 3 real-time, which needs permission and a CPU left free for serving (default: 0)", integer(-1, func(c *Config) *int { return &c.Context.Workers.Priority })},
	{"--poll", "N", "", "how long they spin for work, from 0 to 100; an engine built with OpenMP follows OMP_WAIT_POLICY instead (default: 50)", level(0, func(c *Config) **int { return &c.Context.Workers.Poll })},
	{"-tb --threads-batch", "N", "", "threads for prefill, and for any step of several tokens (default: as -t)", automatic(func(c *Config) *int { return &c.Context.BatchThreads })},
	{"-Cb --cpu-mask-batch", "HEX", "", "-C for prefill (default: as -C)", cpuMask(func(c *Config) *[]int { return &c.batchWorkers.cpus })},
	{"-Crb --cpu-range-batch", "LO-HI", "", "-Cr for prefill (default: as -Cr)", cpuRange(func(c *Config) *[]int { return &c.batchWorkers.cpus })},
	{"--cpu-strict-batch", "0|1", "", "--cpu-strict for prefill (default: as --cpu-strict)", setStrictBatch},
	{"--prio-batch", "N", "", "--prio for prefill (default: as --prio)", level(-1, func(c *Config) **int { return &c.batchWorkers.priority })},
	{"--poll-batch", "N", "", "--poll for prefill (default: as --poll)", level(0, func(c *Config) **int { return &c.batchWorkers.poll })},
	{"--numa", "TYPE", "LLAMA_ARG_NUMA", "spread threads over NUMA nodes: distribute, isolate or numactl", text(func(c *Config) *string { return &c.Weights.NUMA })},
}

// batchWorkerConfig has nil for each setting that prefill takes from generation.
type batchWorkerConfig struct {
	cpus           []int
	strict         *bool
	priority, poll *int
}

func (b batchWorkerConfig) over(w llama.Workers) llama.Workers {
	if b.cpus != nil {
		w.CPUs = b.cpus
	}
	w.Strict, w.Priority, w.Poll = *cmp.Or(b.strict, &w.Strict), *cmp.Or(b.priority, &w.Priority), cmp.Or(b.poll, w.Poll)
	return w
}

func setStrictBatch(c *Config, value string) error {
	strict, err := parseSwitch(value)
	c.batchWorkers.strict = &strict
	return err
}

func level(least int, field func(*Config) **int) setter {
	return func(c *Config, value string) error {
		*field(c) = new(int)
		return integer(least, func(c *Config) *int { return *field(c) })(c, value)
	}
}

func cpuMask(field func(*Config) *[]int) setter {
	return func(c *Config, value string) error {
		mask, ok := new(big.Int).SetString(cmp.Or(strings.TrimPrefix(strings.ToLower(value), "0x"), "0"), 16)
		if !ok || mask.Sign() < 0 {
			return errors.New("must be a hexadecimal mask, such as 0xff")
		}
		for cpu := range mask.BitLen() {
			if mask.Bit(cpu) == 1 {
				*field(c) = append(*field(c), cpu)
			}
		}
		return nil
	}
}

// cpuRange lets either end be left out.
func cpuRange(field func(*Config) *[]int) setter {
	const lastCPU = 511
	return func(c *Config, value string) error {
		lo, hi, isRange := strings.Cut(value, "-")
		first, firstErr := parseInteger(cmp.Or(lo, "0"), 0)
		last, lastErr := parseInteger(cmp.Or(hi, strconv.Itoa(lastCPU)), first)
		if !isRange || firstErr != nil || lastErr != nil || last > lastCPU {
			return fmt.Errorf("must be a range within 0-%d", lastCPU)
		}
		for cpu := first; cpu <= last; cpu++ {
			*field(c) = append(*field(c), cpu)
		}
		return nil
	}
}
