package grammar

import "slices"

// Machine is a state machine that reads text, and may stop in any state. Many builders may use it at once.
type Machine struct{ states automaton }

// Explore follows next from start to every state that it can reach. next returns false to refuse a character,
// and must treat all characters outside of the alphabet alike.
func Explore[S comparable](start S, alphabet string, next func(S, rune) (S, bool)) *Machine {
	var starts []rune
	for _, char := range alphabet {
		starts = append(starts, char, char+1)
	}
	spans := partition(slices.Clip(starts))
	var m Machine
	reached, numbers := []S{start}, map[S]int{start: 0}
	for i := 0; i < len(reached); i++ {
		from := state{accepts: true}
		for _, chars := range spans {
			to, allowed := next(reached[i], chars.first)
			if !allowed {
				continue
			}
			if _, known := numbers[to]; !known {
				numbers[to], reached = len(reached), append(reached, to)
			}
			from.add(chars, numbers[to])
		}
		m.states = append(m.states, from)
	}
	return &m
}

// Read returns a rule for the texts that a machine reads to their end.
func (b *Builder) Read(m *Machine) string { return b.automaton("text", m.states, charset.class) }
