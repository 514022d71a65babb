package chat

// Some templates look through all later messages for each one, and go on looking once they have their answer. Two
// shapes of such loops are rewritten to leave out the turns that can have no effect. Any other loop stays as it is.

import (
	"regexp"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// tag is one of a template's tags. Only a statement has a keyword.
type tag struct {
	start, end                 int
	open, keyword, rest, close string
	// tight means that nothing is printed between the tag before and this one.
	tight bool
}

func findTags(source string) (tags []tag) {
	for _, at := range anyTag.FindAllStringIndex(source, -1) {
		t := tag{start: at[0], end: at[1]}
		if parts := statement.FindStringSubmatch(source[t.start:t.end]); parts != nil && len(parts[0]) == t.end-t.start {
			t.open, t.keyword, t.rest, t.close = parts[1], parts[2], strings.TrimSpace(parts[3]), parts[4]
		}
		if n := len(tags); n > 0 {
			between, stripped := source[tags[n-1].end:t.start], tags[n-1].close == "-%}" || t.open == "{%-"
			t.tight = between == "" || stripped && strings.Trim(between, " \t\n") == ""
		}
		tags = append(tags, t)
	}
	return tags
}

var (
	loopHead = regexp.MustCompile(`^(\w+) in ([\w.]+(?:\[[\w.:+\- ]*\])?|range\([\w.|,+\- ]*\))$`)
	// flagTest matches a test of a namespace's attribute. Its groups are the negation, the flag and the namespace.
	flagTest    = regexp.MustCompile(`^(not )?(([a-zA-Z_]\w*)\.\w+)$`)
	flagSetting = regexp.MustCompile(`^(\w+)\.\w+ = [tT]rue$`)
	// kindTest matches a test of a message's role, and of a key that it lacks.
	kindTest = regexp.MustCompile(`^(\w+)\.role == ('\w+'|"\w+") and ('\w+'|"\w+") not in (\w+)$`)
)

func addShortcuts(source string) string {
	tags := findTags(source)
	replacements := map[int]string{}
	for i, loop := range tags {
		head := loopHead.FindStringSubmatch(loop.rest)
		if loop.keyword != "for" || head == nil {
			continue
		}
		item, list := head[1], head[2]
		body, branches := onlyIf(tags[i+1:])
		if body == nil {
			continue
		}
		// A name means the same thing in every turn, unless the loop binds it.
		outside := func(name string) bool { return name != item && name != "loop" }
		flag, kind, setting := flagTest.FindStringSubmatch(body[0].rest), kindTest.FindStringSubmatch(body[0].rest), flagSetting.FindStringSubmatch(body[1].rest)
		switch {
		case flag != nil && outside(flag[3]) && (flag[1] != "" && len(branches) == 0 || flag[1] == "" && slices.Contains(branches, 1) && body[1].tight):
			// A range need not be built for each loop, unless the template has its own meaning for the name.
			if strings.HasPrefix(list, "range(") && strings.Count(source, "range") == strings.Count(source, " in range(") {
				list = "simmer_" + list
			}
			// A turn in which the flag is set does nothing, so it stays set.
			replacements[i] = loop.open + " for " + item + " in " + list + " %}{% if " + flag[2] + " %}{% break %}{% endif " + loop.close
		case kind != nil && kind[1] == item && kind[4] == item && len(body) == 3 && body[1].keyword == "set" && setting != nil && outside(setting[1]) && body[1].tight && body[2].tight:
			// Nothing happens before the first match, and nothing new after it.
			replacements[i] = loop.open + " for " + item + " in simmer_skip(" + list + ", " + kind[2] + ", " + kind[3] + ") " + loop.close
			replacements[i+2] = body[1].open + " set " + body[1].rest + " %}{% break " + body[1].close
		}
	}
	for i, t := range slices.Backward(tags) {
		if replacement, replaced := replacements[i]; replaced {
			source = source[:t.start] + replacement + source[t.end:]
		}
	}
	return source
}

// onlyIf returns the tags from an if to its endif, if that is all of a loop's body, and the places of its further branches among them.
func onlyIf(tags []tag) (body []tag, branches []int) {
	if len(tags) == 0 || tags[0].keyword != "if" || !tags[0].tight {
		return nil, nil
	}
	depth := 0
	for i, t := range tags[:len(tags)-1] {
		switch t.keyword {
		case "if", "for":
			depth++
		case "endif", "endfor":
			depth--
		case "elif", "else":
			if depth == 1 {
				branches = append(branches, i)
			}
		}
		if depth == 0 {
			if next := tags[i+1]; next.keyword == "endfor" && next.tight {
				return tags[:i+1], branches
			}
			break
		}
	}
	return nil, nil
}

// skipOthers takes a list, a role and a key. It drops the leading messages that have another role, or that have the key.
func skipOthers(args []jinja.Value) (jinja.Value, error) {
	if !args[0].IsList() {
		return args[0], nil
	}
	items, role, key := args[0].AsList().Items, args[1], args[2].AsString()
	for len(items) > 0 && items[0].IsDict() && (!items[0].AsDict().Data["role"].Equals(role) || items[0].AsDict().Has(key)) {
		items = items[1:]
	}
	return jinja.NewList(items), nil
}
