package chat

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
	"github.com/ncruces/go-strftime"
)

type variables = map[string]jinja.Value

// program is a compiled Jinja template that cannot run away.
type program struct {
	template *jinja.Template
	maxSteps int64
}

func compile(source string) (*program, error) {
	// Jinja2 does both to a template's source.
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	if _, err := jinja.Compile(source); err != nil {
		return nil, err
	}
	template, err := jinja.Compile(addCounters(addFastQuoting(addShortcuts(matchJinja2(source)))))
	return &program{template, maxSteps}, err
}

// refusal is a template's own raise_exception.
type refusal string

func (r refusal) Error() string { return string(r) }

func (p *program) render(vars variables, now time.Time, extraSteps int64) (text string, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	limits := limits{maxSteps: p.maxSteps + min(extraSteps, maxExtraSteps)}
	for name, call := range map[string]func([]jinja.Value) (jinja.Value, error){
		"simmer_step":  limits.step,
		"simmer_print": limits.print,
		"simmer_build": limits.build,
		"simmer_enter": func([]jinja.Value) (jinja.Value, error) { return jinja.None(), limits.spend(1, 1) },
		"simmer_leave": func([]jinja.Value) (jinja.Value, error) { return jinja.None(), limits.spend(0, -1) },
		"range":        limits.numbers,
		"raise_exception": func(args []jinja.Value) (jinja.Value, error) {
			return jinja.None(), refusal(args[0].AsString())
		},
		"strftime_now": func(args []jinja.Value) (jinja.Value, error) {
			return jinja.NewString(strftime.Format(args[0].AsString(), now)), nil
		},
		"simmer_builtin":  renderBuiltin,
		"simmer_skip":     skipOthers,
		"simmer_range":    limits.sharedNumbers,
		"simmer_tojson":   toJSON,
		"simmer_dictsort": sortedItems,
		"simmer_iterable": isIterable,
	} {
		vars[name] = jinja.NewCallable(name, func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) { return call(args) })
	}
	return p.template.RenderValues(vars)
}

// fromJSON converts JSON to a template value, keeping the order of keys, which is prompt text.
// Every string passes through text.
func fromJSON(raw jsontext.Value, text func(string) string) (jinja.Value, error) {
	// The decoder reads a bytes.Buffer in place.
	return readValue(jsontext.NewDecoder(bytes.NewBuffer(raw), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)), text)
}

func readValue(d *jsontext.Decoder, text func(string) string) (jinja.Value, error) {
	token, err := d.ReadToken()
	if err != nil {
		return jinja.None(), err
	}
	switch token.Kind() {
	case 't', 'f':
		return jinja.NewBool(token.Bool()), nil
	case '"':
		return jinja.NewString(text(token.String())), nil
	case '0':
		if n, err := strconv.ParseInt(token.String(), 10, 64); err == nil {
			return jinja.NewInt(n), nil
		}
		f, _ := strconv.ParseFloat(token.String(), 64)
		return jinja.NewFloat(f), nil
	case '[':
		items, err := readUntil(']', d, text)
		return jinja.NewList(items), err
	case '{':
		members, err := readUntil('}', d, text)
		dict := jinja.NewDict()
		for i := 0; i+1 < len(members); i += 2 {
			dict.AsDict().Set(members[i].AsString(), members[i+1])
		}
		return dict, err
	default:
		return jinja.None(), nil
	}
}

func readUntil(end jsontext.Kind, d *jsontext.Decoder, text func(string) string) ([]jinja.Value, error) {
	var values []jinja.Value
	for d.PeekKind() != end {
		value, err := readValue(d, text)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	_, err := d.ReadToken()
	return values, err
}
