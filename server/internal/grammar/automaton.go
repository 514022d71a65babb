package grammar

import "slices"

// maxStates bounds an automaton that comes from a pattern.
const maxStates = 2048

// automaton is a deterministic finite automaton that starts in state 0.
type automaton []state

type state struct {
	accepts bool
	edges   []edge
}

type edge struct {
	chars charset
	to    int
}

// add leads a span, which lies above those added before, to a state.
func (s *state) add(chars span, to int) {
	i := slices.IndexFunc(s.edges, func(e edge) bool { return e.to == to })
	if i < 0 {
		i, s.edges = len(s.edges), append(s.edges, edge{to: to})
	}
	s.edges[i].chars = s.edges[i].chars.with(chars)
}

// ofLength accepts every text whose length is within the counts.
func ofLength(length counts) automaton {
	last := length.most
	if last == unbounded {
		last = length.least
	}
	a := make(automaton, last+1)
	for i := range a {
		a[i].accepts = i >= length.least
		if i < length.most {
			a[i].edges = []edge{{anyChar, min(i+1, last)}}
		}
	}
	return a
}

// intersect accepts what both accept. It fails if that takes too many states, or spends all of work.
func (a automaton) intersect(other automaton, work *int) (both automaton, ok bool) {
	pairs := [][2]int{{0, 0}}
	numbers := map[[2]int]int{{0, 0}: 0}
	for i := 0; i < len(pairs); i++ {
		if len(pairs) > maxStates || *work < 0 {
			return nil, false
		}
		left, right := a[pairs[i][0]], other[pairs[i][1]]
		next := state{accepts: left.accepts && right.accepts}
		for _, l := range left.edges {
			for _, r := range right.edges {
				*work -= len(l.chars) + len(r.chars)
				chars, pair := l.chars.intersect(r.chars), [2]int{l.to, r.to}
				if len(chars) == 0 {
					continue
				}
				if _, known := numbers[pair]; !known {
					numbers[pair], pairs = len(pairs), append(pairs, pair)
				}
				next.edges = append(next.edges, edge{chars, numbers[pair]})
			}
		}
		both = append(both, next)
	}
	return both, true
}

// complement accepts what a does not. It takes an automaton in which every state has an edge for every character.
func (a automaton) complement() automaton {
	opposite := slices.Clone(a)
	for i := range opposite {
		opposite[i].accepts = !a[i].accepts
	}
	return opposite
}

// live reports for each state whether it leads to one that accepts.
func (a automaton) live() []bool {
	sources := make([][]int, len(a))
	var pending []int
	for i, s := range a {
		for _, e := range s.edges {
			sources[e.to] = append(sources[e.to], i)
		}
		if s.accepts {
			pending = append(pending, i)
		}
	}
	live := make([]bool, len(a))
	for i := 0; i < len(pending); i++ {
		if at := pending[i]; !live[at] {
			live[at], pending = true, append(pending, sources[at]...)
		}
	}
	return live
}

// automaton adds a rule for each live state, and returns the first, or "" if nothing is accepted.
func (b *Builder) automaton(name string, a automaton, spell func(charset) string) string {
	live, names := a.live(), make([]string, len(a))
	for i := range a {
		if live[i] {
			names[i] = b.Declare(name)
		}
	}
	for i, s := range a {
		var alternatives []string
		for _, e := range s.edges {
			if live[e.to] {
				alternatives = append(alternatives, sequence(spell(e.chars), names[e.to]))
			}
		}
		if s.accepts {
			alternatives = append(alternatives, nothing)
		}
		if live[i] {
			b.Define(names[i], either(alternatives...))
		}
	}
	return names[0]
}
