package chat

// Templates are written for Python's Jinja2. Where the library differs from that, a template is rewritten to call a filter of ours.

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

// differing matches a literal, which is to stay, dictsort with its opening bracket if it has arguments, or a test for a collection.
var differing = regexp.MustCompile(quoted.String() + `|\|\s*dictsort\b(\s*\()?|\bis\s+(not\s+)?(?:iterable|sequence)\b`)

func matchJinja2(source string) string {
	return anyTag.ReplaceAllStringFunc(source, func(tag string) string {
		if !strings.Contains(tag, "dictsort") && !strings.Contains(tag, "iterable") && !strings.Contains(tag, "sequence") {
			return tag
		}
		if parts := statement.FindStringSubmatch(tag); parts != nil && parts[2] == "raw" {
			return tag
		}
		return differing.ReplaceAllStringFunc(tag, func(match string) string {
			switch {
			case match[0] == '|' && !strings.HasSuffix(match, "("):
				return "| simmer_dictsort"
			case match[0] == 'i':
				return "| simmer_iterable(" + strconv.FormatBool(!strings.Contains(match, "not")) + ")"
			}
			return match
		})
	})
}

// sortedItems is dictsort, which ignores case. Keys that are all numbers sort as such, since the library makes text of them.
func sortedItems(args []jinja.Value) (jinja.Value, error) {
	if !args[0].IsDict() {
		return jinja.NewList(nil), nil
	}
	d := args[0].AsDict()
	keys := d.OrderedKeys()
	numbers := !slices.ContainsFunc(keys, func(key string) bool { return strings.Trim(key, "0123456789") != "" })
	slices.SortStableFunc(keys, func(a, b string) int {
		if numbers {
			return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
		}
		return cmp.Compare(strings.ToLower(a), strings.ToLower(b))
	})
	items := make([]jinja.Value, len(keys))
	for i, key := range keys {
		items[i] = jinja.NewList([]jinja.Value{jinja.NewString(key), d.Data[key]})
	}
	return jinja.NewList(items), nil
}

// isIterable takes a value and the answer that is tested for. An undefined value is an empty collection.
func isIterable(args []jinja.Value) (jinja.Value, error) {
	value := args[0]
	iterable := value.IsList() || value.IsDict() || value.IsString() || value.IsUndefined()
	return jinja.NewBool(iterable == args[1].AsBool()), nil
}
