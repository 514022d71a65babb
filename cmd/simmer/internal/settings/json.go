package settings

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// JSON merges objects member by member, and arrays of objects by their "id". Comments and last commas may be there.
func JSON(text, settings string) (string, error) {
	// The parser wants a line break after a last comment.
	document, err := hujson.Parse([]byte(text + "\n"))
	if err != nil {
		// The rest of the parser's message may quote a key.
		return "", fmt.Errorf("it is not valid JSON at %s", jsonPosition.FindString(err.Error()))
	}
	wanted, err := hujson.Parse([]byte(settings))
	if err == nil {
		err = mergeJSON(&document, wanted, nil)
	}
	return strings.TrimSuffix(document.String(), "\n"), err
}

var jsonPosition = regexp.MustCompile(`line \d+, column \d+`)

func mergeJSON(into *hujson.Value, wanted hujson.Value, path []string) error {
	if into.Value.Kind() == 'n' {
		into.Value = wanted.Value
		return nil
	}
	switch want := wanted.Value.(type) {
	case *hujson.Object:
		object, isObject := into.Value.(*hujson.Object)
		if !isObject {
			return fmt.Errorf("%s must be an object", cmp.Or(strings.Join(path, "."), "its JSON"))
		}
		return mergeObjects(object, want, path)
	case *hujson.Array:
		array, isArray := into.Value.(*hujson.Array)
		if !isArray {
			return fmt.Errorf("%s must be an array", strings.Join(path, "."))
		}
		return mergeArrays(array, want, path)
	}
	if !sameLiteral(into, &wanted) {
		into.Value = wanted.Value
	}
	return nil
}

func mergeObjects(object, want *hujson.Object, path []string) error {
	for _, member := range want.Members {
		name := member.Name.Value.(hujson.Literal).String()
		if existing := memberOf(object, name); existing != nil {
			if err := mergeJSON(existing, member.Value, append(slices.Clone(path), name)); err != nil {
				return err
			}
			continue
		}
		var lastStart, lastEnd *hujson.Value
		if n := len(object.Members); n > 0 {
			lastStart, lastEnd = &object.Members[n-1].Name, &object.Members[n-1].Value
		}
		member.Name.BeforeExtra, object.AfterExtra = spaceAroundNew(lastStart, object.AfterExtra, member.Name.BeforeExtra, want.AfterExtra)
		member.Value.AfterExtra = lastCommaLike(lastEnd)
		object.Members = append(object.Members, member)
	}
	return nil
}

func mergeArrays(array, want *hujson.Array, path []string) error {
	for _, element := range want.Elements {
		i := slices.IndexFunc(array.Elements, func(existing hujson.Value) bool { return sameLiteral(existing.Find("/id"), element.Find("/id")) })
		if i >= 0 {
			if err := mergeJSON(&array.Elements[i], element, path); err != nil {
				return err
			}
			continue
		}
		var last *hujson.Value
		if n := len(array.Elements); n > 0 {
			last = &array.Elements[n-1]
		}
		element.BeforeExtra, array.AfterExtra = spaceAroundNew(last, array.AfterExtra, element.BeforeExtra, want.AfterExtra)
		element.AfterExtra = lastCommaLike(last)
		array.Elements = append(array.Elements, element)
	}
	return nil
}

// memberOf returns the last member of that name, which is the one that JavaScript reads, or nil.
func memberOf(object *hujson.Object, name string) *hujson.Value {
	for i, member := range slices.Backward(object.Members) {
		if member.Name.Value.(hujson.Literal).String() == name {
			return &object.Members[i].Value
		}
	}
	return nil
}

func sameLiteral(a, b *hujson.Value) bool {
	if a == nil || b == nil || a.Value.Kind() != b.Value.Kind() {
		return false
	}
	first, isLiteral := a.Value.(hujson.Literal)
	return isLiteral && first.String() == b.Value.(hujson.Literal).String()
}

// spaceAroundNew returns what goes before and after a new last item. Comments at the end stay with the item before it.
// Items that have a line each set the indentation; otherwise the settings' own spacing holds.
func spaceAroundNew(last *hujson.Value, end, ownBefore, ownEnd hujson.Extra) (before, after hujson.Extra) {
	comments := bytes.TrimRight(end, " \t\r\n")
	before, after = ownBefore, end[len(comments):]
	if last != nil && bytes.Contains(last.BeforeExtra, []byte("\n")) {
		line := last.BeforeExtra[bytes.LastIndexByte(last.BeforeExtra, '\n'):]
		before = line[:len(line)-len(bytes.TrimLeft(line, " \t\n"))]
	}
	switch isOnNewLine := bytes.HasPrefix(before, []byte("\n")); {
	case len(comments) > 0 && !isOnNewLine:
		before = slices.Concat(after, before) // which ends a // comment
	case len(after) == 0 && isOnNewLine:
		after = ownEnd
	}
	return slices.Concat(comments, before), after
}

// lastCommaLike gives a new last item a comma after it if the one before had one, which hujson marks by a non-nil Extra.
func lastCommaLike(last *hujson.Value) hujson.Extra {
	if last == nil || last.AfterExtra == nil {
		return nil
	}
	return hujson.Extra{}
}
