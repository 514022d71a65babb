package chat

import (
	"cmp"
	"slices"
	"strings"
)

// NoEffort is the level that turns reasoning off.
const NoEffort = "none"

// effortLevels are the protocols' levels, from least to most.
var effortLevels = []string{NoEffort, "minimal", "low", "medium", "high", "xhigh", "max"}

// commonEfforts maps the levels to the three that most models are trained on.
var commonEfforts = map[string]string{"minimal": "low", "low": "low", "medium": "medium", "high": "high", "xhigh": "high", "max": "high"}

// efforts is how a template takes each level, found by trying.
type efforts struct {
	// known levels render unlike a word that is no level. distinct has the highest of those that render alike.
	known, distinct []string
	refused         []string
}

func (t *Template) findEfforts() (e efforts) {
	now := t.now()
	// render returns "" if the template fails.
	render := func(level string) string {
		variables := `{"enable_thinking":true,"reasoning_effort":"` + level + `"}`
		text, _ := t.execute(Conversation{Messages: []Message{probeUser}, Variables: []byte(variables)}, t.abilities, now)
		return text
	}
	var renderings []string
	unknown := render("ProbeEffort")
	for _, level := range effortLevels {
		switch text := render(level); {
		case text == "" && level != NoEffort:
			e.refused = append(e.refused, level)
		case text == "" || text == unknown:
		case slices.Contains(renderings, text):
			e.known = append(e.known, level)
			e.distinct[slices.Index(renderings, text)] = level
		default:
			e.known = append(e.known, level)
			e.distinct = append(e.distinct, level)
			renderings = append(renderings, text)
		}
	}
	if len(e.known) == 0 {
		return efforts{} // whatever failed, it was not the level
	}
	return e
}

// TakesEffort reports whether a word is one of the protocols' levels, or one of the template's own.
func (t *Template) TakesEffort(level string) bool {
	return slices.Contains(effortLevels, level) || t.spells(level)
}

func (t *Template) spells(word string) bool {
	return word != "" && (strings.Contains(t.source, `'`+word+`'`) || strings.Contains(t.source, `"`+word+`"`))
}

// effortFor returns the level to give the template for the one that was asked for, or "" for none. Agents ask every
// model for the same level, so one that the template lacks becomes the nearest that it has.
func (t *Template) effortFor(asked string) string {
	rank := slices.Index(effortLevels, asked)
	// A template that prints any word has not shown that its model knows this one, so it must also spell it.
	if t.spells(asked) && (rank < 0 || slices.Contains(t.efforts.known, asked)) {
		return asked
	}
	common := commonEfforts[asked]
	if !slices.Contains(t.efforts.refused, common) {
		return common
	}
	distance := func(level string) int {
		if level == NoEffort {
			return len(effortLevels)
		}
		return max(slices.Index(effortLevels, level)-rank, rank-slices.Index(effortLevels, level))
	}
	return slices.MinFunc(t.efforts.known, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
}
