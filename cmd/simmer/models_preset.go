package main

import (
	"fmt"
	"slices"
	"strings"

	"gopkg.in/ini.v1"
)

// preset is the flags of one model. Of two keys for one flag, the later counts.
type preset []presetKey

// presetKey names a flag without its dashes, or by its variable.
type presetKey struct{ name, value string }

// everyModel is the section that all models inherit.
const everyModel = "*"

func readPresets(file string) (map[string]preset, error) {
	parsed, err := ini.LoadSources(ini.LoadOptions{
		// Values are flags' arguments, in which a colon, a quote, a # or a last backslash means itself.
		KeyValueDelimiters: "=", PreserveSurroundedQuote: true, SpaceBeforeInlineComment: true, IgnoreContinuation: true,
	}, file)
	if err != nil {
		return nil, fmt.Errorf("--models-preset: %w", err)
	}
	presets := map[string]preset{}
	for _, section := range parsed.Sections() {
		var keys preset
		for _, key := range section.Keys() {
			if key.Name() != "version" {
				keys = append(keys, presetKey{key.Name(), key.Value()})
			}
		}
		switch name := strings.TrimSpace(section.Name()); {
		case name != ini.DefaultSection:
			presets[name] = keys
		case len(keys) > 0:
			return nil, fmt.Errorf("--models-preset: %s stands before the first section: keys for all models go under [*]", keys[0].name)
		}
	}
	return presets, nil
}

// presetOptions are the keys of a preset that are no flags.
type presetOptions struct {
	preload bool
	// hidesDownloads leaves the downloaded models that the preset uses out of the list.
	hidesDownloads bool
}

// arguments returns the preset as a command line, and its other keys.
func (p preset) arguments() (args []string, options presetOptions, err error) {
	var order []string
	switches := map[string]*bool{"load-on-startup": &options.preload, "dedup-cache-models": &options.hidesDownloads}
	for _, key := range p {
		switch key.name {
		case "load-on-startup", "dedup-cache-models":
			if *switches[key.name], err = parseSwitch(key.value); err != nil {
				return nil, options, fmt.Errorf("%s %q: %w", key.name, key.value, err)
			}
		case "stop-timeout": // there is no process to stop
		default:
			names, spelling := key.flag()
			if at := slices.Index(order, names); at >= 0 {
				order, args = slices.Delete(order, at, at+1), slices.Delete(args, at, at+1)
			}
			order, args = append(order, names), append(args, spelling+"="+key.value)
		}
	}
	return args, options, nil
}

// flag returns all names of the key's flag, and the one to use. An unknown key is left to the flag parser to refuse.
func (k presetKey) flag() (names, spelling string) {
	for _, spelling := range []string{"--" + k.name, "-" + k.name} {
		if f, found := findFlag(spelling); found {
			return f.names, spelling
		}
	}
	for _, f := range allFlags() {
		if slices.Contains(strings.Fields(f.variable), k.name) {
			return f.names, f.spellings()[0]
		}
	}
	return k.name, "--" + k.name
}
