package bench

import (
	"math"
	"slices"
	"time"
)

// results is the JSON file. Lists by target are in the order of Targets.
type results struct {
	Version   int          `json:"version"`
	Started   time.Time    `json:"started"`
	Machine   machine      `json:"machine"`
	Targets   []targetInfo `json:"targets"`
	Workloads []*outcome   `json:"workloads"`
}

type machine struct {
	CPU     string `json:"cpu"`
	Threads int    `json:"threads"`
	System  string `json:"system"`
}

type targetInfo struct {
	Name    string   `json:"name"`
	Source  string   `json:"source"`
	Model   string   `json:"model"`
	Build   string   `json:"build,omitempty"`
	Context int      `json:"context,omitzero"`
	Devices []string `json:"devices,omitempty"`
}

// outcome is what came of a workload.
type outcome struct {
	Name    string   `json:"name"`
	Scale   float64  `json:"scale"`
	About   string   `json:"about"`
	Repeats int      `json:"repeats"`
	Skipped string   `json:"skipped,omitempty"`
	Error   string   `json:"error,omitempty"`
	Figures []figure `json:"figures"`
	// Runs are in the order in which they ran, and only of repeats that all targets finished.
	Runs []run `json:"runs"`

	charted bool
}

type figure struct {
	Name string `json:"name"`
	Unit unit   `json:"unit"`
	// Targets has nil for one that did not report what the figure needs.
	Targets []*spread `json:"targets"`
	// Speedups compare the first target with each of the others.
	Speedups []speedup `json:"speedups,omitempty"`

	label string
}

// spread has a value for each repeat.
type spread struct {
	Median float64   `json:"median"`
	Min    float64   `json:"min"`
	Max    float64   `json:"max"`
	Values []float64 `json:"values"`
}

type speedup struct {
	Over  int     `json:"over"`
	Ratio *spread `json:"ratio"`
	// Noise is the largest speed-up of the other target over itself, from one of its runs to another.
	Noise float64 `json:"noise,omitzero"`
}

func spreadOf(values []float64) *spread {
	if len(values) == 0 || slices.ContainsFunc(values, func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }) {
		return nil
	}
	return &spread{Median: quantile(values, 0.5), Min: slices.Min(values), Max: slices.Max(values), Values: values}
}

// across gathers a number from each of a target's runs.
func (o *outcome) across(target int, of func(run) float64) *spread {
	var values []float64
	for _, r := range o.Runs {
		if r.Target == target {
			values = append(values, of(r))
		}
	}
	return spreadOf(values)
}

// summarize works the figures out from the runs, and leaves out those that no target has.
func (o *outcome) summarize(metrics []metric, targets int) {
	o.Figures = nil
	for _, m := range metrics {
		f := figure{Name: m.name, Unit: m.unit, label: m.label}
		for target := range targets {
			f.Targets = append(f.Targets, o.across(target, m.of))
		}
		for other := 1; other < targets && m.better != neither; other++ {
			if s := compare(f.Targets[0], f.Targets[other], m.better); s.Ratio != nil {
				s.Over = other
				f.Speedups = append(f.Speedups, s)
			}
		}
		if slices.ContainsFunc(f.Targets, func(s *spread) bool { return s != nil }) {
			o.Figures = append(o.Figures, f)
		}
	}
}

// compare pairs the runs of each repeat, which met the machine in much the same state.
func compare(first, other *spread, better direction) (s speedup) {
	if first == nil || other == nil || other.Min <= 0 {
		return s
	}
	ratios := make([]float64, len(first.Values))
	for i := range ratios {
		ratios[i] = math.Pow(first.Values[i]/other.Values[i], float64(better))
	}
	if s.Ratio = spreadOf(ratios); len(ratios) > 1 {
		s.Noise = other.Max / other.Min
	}
	return s
}
