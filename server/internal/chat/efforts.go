package chat

import (
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// NoEffort is the level that turns reasoning off.
const NoEffort = "none"

var (
	// effortLevels are the protocols' levels, from least to most.
	effortLevels = []string{NoEffort, "minimal", "low", "medium", "high", "xhigh", "max"}
	// commonEfforts are the levels that most models are trained on.
	commonEfforts = []string{"low", "medium", "high"}
	// effortVariables are the names by which templates take a level.
	effortVariables = []string{"reasoning_effort", "reasoning_strength", "thinking_effort"}
)

// efforts is how a template takes each level, found by trying.
type efforts struct {
	// distinct levels render unlike a word that is no level. It has the highest of those that render alike.
	distinct, refused []string
	// nearest has what the template is given for each level. Agents ask every model for the same one.
	nearest map[string]string
}

func (t *Template) findEfforts() (e efforts) {
	if !slices.ContainsFunc(effortVariables, func(name string) bool { return strings.Contains(t.source, name) }) {
		return e
	}
	now := t.now()
	// render returns "" if the template fails.
	render := func(variables string) string {
		text, _ := t.execute(Conversation{Messages: []Message{probeUser}, Variables: []byte(variables)}, t.abilities, now)
		return text
	}
	renderLevel := func(level string) string {
		return render(`{"enable_thinking":true,"reasoning_effort":"` + level + `"}`)
	}
	const noLevel = "ProbeEffort"
	unknown, unset := renderLevel(noLevel), render(`{"enable_thinking":true}`)
	// known levels render unlike a word that is no level, and usual ones as if none were given.
	var known, ignored, usual []string
	renderings := map[string]string{}
	for _, level := range effortLevels {
		text := renderLevel(level)
		switch renderings[level] = text; {
		case text != "" && text != unknown:
			known = append(known, level)
			if at := slices.IndexFunc(e.distinct, func(lower string) bool { return renderings[lower] == text }); at >= 0 {
				e.distinct[at] = level
			} else {
				e.distinct = append(e.distinct, level)
			}
		case level == NoEffort:
		case text == "":
			e.refused = append(e.refused, level)
		default:
			ignored = append(ignored, level)
		}
		if text == unset {
			usual = append(usual, level)
		}
	}
	if len(known) == 0 {
		e.refused = nil // whatever failed, it was not the level
	}

	// Printing any word does not show that the model knows it. Of the ignored levels, one may name what they all fall back on.
	trusted := len(known) > 0 && !strings.Contains(strings.ToLower(unknown), strings.ToLower(noLevel))
	fallbackNamed := trusted && slices.ContainsFunc(ignored, t.spells)
	taken := slices.DeleteFunc(slices.Clone(effortLevels[1:]), func(level string) bool {
		plausible := t.spells(level) || !fallbackNamed && slices.Contains(commonEfforts, level)
		return slices.Contains(e.refused, level) || !plausible && (!trusted || !slices.Contains(known, level))
	})
	usual = slices.DeleteFunc(usual, func(level string) bool { return !slices.Contains(taken, level) })
	e.nearest = nearestEfforts(taken, usual)
	switch {
	case slices.Contains(known, NoEffort) && (trusted || t.spells(NoEffort)):
		e.nearest[NoEffort] = NoEffort
	case len(known) > 0 && len(usual) > 0 && usual[0] != taken[0] && render(`{"enable_thinking":false}`) == unset:
		// The template cannot turn reasoning off, and would ask for more of it than it need.
		e.nearest[NoEffort] = taken[0]
	}
	return e
}

// nearestEfforts maps each level of reasoning to one that is taken. A tie goes up if a usual level lies above, and else down.
func nearestEfforts(taken, usual []string) map[string]string {
	nearest := map[string]string{}
	levels := effortLevels[1:]
	for rank, asked := range levels {
		upwards := slices.ContainsFunc(levels[rank:], func(level string) bool { return slices.Contains(usual, level) })
		least := len(levels)
		for _, level := range taken {
			at := slices.Index(levels, level)
			if distance := max(at-rank, rank-at); distance < least || distance == least && upwards {
				nearest[asked], least = level, distance
			}
		}
	}
	return nearest
}

// TakesEffort reports whether a word is one of the protocols' levels, or one of the template's own.
func (t *Template) TakesEffort(level string) bool {
	return slices.Contains(effortLevels, level) || t.spells(level)
}

func (t *Template) spells(word string) bool {
	return word != "" && (strings.Contains(t.source, `'`+word+`'`) || strings.Contains(t.source, `"`+word+`"`))
}

// effortFor returns the level to give the template for the one that was asked for, or "" for none.
func (t *Template) effortFor(asked string) string {
	if !slices.Contains(effortLevels, asked) && t.spells(asked) {
		return asked
	}
	return t.efforts.nearest[asked]
}

func setEffort(v variables, level jinja.Value) {
	for _, name := range effortVariables {
		v[name] = level
	}
}
