package flags

import (
	"fmt"
	"slices"
	"strings"
)

// preset is the flags of one model. A repeated key acts as a repeated flag.
type preset []presetKey

// presetKey names a flag without its dashes, or by its variable.
type presetKey struct{ name, value string }

// everyModel is the section that all models inherit.
const everyModel = "*"

// overriddenBy returns the keys of both presets. Where both set a flag, only the later preset counts.
func (p preset) overriddenBy(later preset) preset {
	kept := slices.DeleteFunc(slices.Clone(p), func(key presetKey) bool { return slices.ContainsFunc(later, key.setsSameFlag) })
	return append(kept, later...)
}

func (k presetKey) setsSameFlag(other presetKey) bool {
	own, _ := k.flag()
	others, _ := other.flag()
	return own.names == others.names
}

// presetOptions are the keys of a preset that are no flags.
type presetOptions struct {
	Preload bool
	// HidesDownloads leaves the downloaded models that the preset uses out of the list.
	HidesDownloads bool
}

// arguments returns the preset as a command line, and its other keys.
func (p preset) arguments() (args []string, options presetOptions, err error) {
	switches := map[string]*bool{"load-on-startup": &options.Preload, "dedup-cache-models": &options.HidesDownloads}
	for i, key := range p {
		switch key.name {
		case "load-on-startup", "dedup-cache-models":
			if *switches[key.name], err = parseSwitch(key.value); err != nil {
				return nil, options, fmt.Errorf("%s %q: %w", key.name, key.value, err)
			}
		case "stop-timeout": // there is no process to stop
		default:
			// A switch that has no negation could not be turned off again.
			if f, spelling := key.flag(); f.value != "" || !slices.ContainsFunc(p[i+1:], key.setsSameFlag) {
				args = append(args, spelling+"="+key.value)
			}
		}
	}
	return args, options, nil
}

// flag returns the key's flag, and the name to use. An unknown key is left to the flag parser to refuse.
func (k presetKey) flag() (_ flag, spelling string) {
	for _, spelling := range []string{"--" + k.name, "-" + k.name} {
		if f, found := findFlag(spelling); found {
			return f, spelling
		}
	}
	for _, f := range allFlags() {
		if slices.Contains(strings.Fields(f.variable), k.name) {
			return f, f.spellings()[0]
		}
	}
	return flag{names: k.name}, "--" + k.name
}

// serverFlagNotices names the flags of a preset that say how to listen and who may connect, which no model can change.
func serverFlagNotices(args []string) (notices []string) {
	for _, arg := range args {
		if slices.ContainsFunc(listenFlags.flags, func(f flag) bool { return f.names == namesOf(arg) }) {
			name, _, _ := strings.Cut(arg, "=")
			notices = append(notices, name+" has no effect in a preset: it holds for the whole server, so give it on the command line")
		}
	}
	return notices
}
