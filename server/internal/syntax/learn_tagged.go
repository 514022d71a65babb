package syntax

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A sample is a value of some type, and the ways that templates write it.
type sample struct {
	types   Types
	json    string
	written *regexp.Regexp
}

// The greedy start passes over a type's name, as in type="null".
func newSample(types Types, json, written string) sample {
	return sample{types, json, regexp.MustCompile(`(?s)^(.*)(` + written + `)(.*)$`)}
}

// markup is a string that some templates put in further marks.
const markup = "Probe<\n&Value"

var samples = []sample{
	newSample(String, `"ProbeValue"`, "ProbeValue"),
	newSample(String, strconv.Quote(markup), markup),
	newSample(Boolean, "true", "[Tt]rue"),
	newSample(Null, "null", "null|None"),
	newSample(Array, "["+probeNumber+"]", `\[\s*`+probeNumber+`\s*\]`),
	newSample(Members, `{"k": `+probeNumber+`}`, `\{[^{}]*`+probeNumber+`\s*\}`),
}

// learnTagged takes the pattern of a call with one number, and returns that argument as it is written, or "".
func (l *Lesson) learnTagged(one string) string {
	const otherKey = "probe_other"
	two := l.pattern(Turn{Calls: l.calls(`{"` + probeKey + `": ` + probeNumber + `, "` + otherKey + `": 1}`)})
	open, found := between(one, probeKey, probeNumber)
	toNextKey, foundNext := between(two, probeNumber, otherKey)
	if !found || !foundNext || trim(open) == "" {
		return ""
	}
	_, toEnd, _ := strings.Cut(one, probeNumber)

	// What ends the mark before is no part of this one.
	common := sharedSuffix(before(one, probeKey), toNextKey)
	t := &Tagged{KeyOpen: cmp.Or(strings.TrimLeft(common, `>"`+whiteSpace), strings.TrimLeft(common, whiteSpace))}
	toNextKey = strings.TrimSuffix(toNextKey, t.KeyOpen)
	closing := strings.TrimRight(sharedPrefix(toNextKey, toEnd), whiteSpace)
	t.Separator = toNextKey[len(closing):]

	plain := Form{AnyType, open, strings.ReplaceAll(closing, probeKey, Key)}
	for _, s := range samples {
		_, written, _ := strings.Cut(l.pattern(Turn{Calls: l.calls(`{"` + probeKey + `": ` + s.json + `}`)}), probeKey)
		t.learnForm(&plain, s, strings.ReplaceAll(strings.TrimSuffix(written, toEnd[len(closing):]), probeKey, Key))
	}
	t.Forms = append(t.Forms, plain)
	slices.SortStableFunc(t.Forms, func(a, b Form) int { return len(b.Open) - len(a.Open) })
	if t.Quote == "" && closing == "" {
		return ""
	}
	l.Calls.Tagged = t
	return t.KeyOpen + probeKey + open + probeNumber + closing
}

// learnForm takes what follows a key whose value is the sample. plain is the form of a number, and of all that has no other.
func (t *Tagged) learnForm(plain *Form, s sample, written string) {
	parts := s.written.FindStringSubmatch(written)
	if parts == nil {
		if item, nested := between(strings.TrimPrefix(written, plain.Open), t.KeyOpen, plain.Open); nested && s.types == Array {
			t.Item = item
		}
		return
	}
	form := Form{s.types, parts[1], parts[3]}
	t.Python = t.Python || strings.Contains(parts[2], "'k'")
	quote, extends := strings.CutPrefix(form.Open, plain.Open)
	known := slices.IndexFunc(t.Forms, func(f Form) bool { return f.Open == form.Open })
	switch {
	case form.Open == plain.Open:
	case s.types == String && extends && form.Close == quote+plain.Close:
		t.Quote = quote
	case known >= 0:
		t.Forms[known].Types |= s.types
	default:
		t.Forms = append(t.Forms, form)
		if parts[2] != markup {
			plain.Types &^= s.types
		}
	}
}
