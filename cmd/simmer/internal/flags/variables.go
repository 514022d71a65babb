package flags

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

// variablesWithoutFlag are read by the downloads, the engine, the build and the tests.
var variablesWithoutFlag = strings.Fields(`
	LLAMA_CACHE
	LLAMA_ATTN_ROT_DISABLE LLAMA_BATCH_DEBUG LLAMA_DSV41_SPARSE LLAMA_DSV4_COMPRESS_DEBUG LLAMA_DFLASH_DEV
	LLAMA_GRAPH_INPUT_DEBUG LLAMA_GRAPH_RESULT_DEBUG LLAMA_GRAPH_REUSE_DISABLE LLAMA_KV_CACHE_DEBUG LLAMA_KV_ROWS_DISABLE
	LLAMA_MOE_CACHE_TRACE LLAMA_MOE_RANDOM_ROUTING LLAMA_TRACE
	LLAMA_PORTABLE LLAMA_PREFIX LLAMA_SOURCE_URL SIMMER_ENGINES SIMMER_ENGINE_HEADERS
	SIMMER_AGENTS SIMMER_FAULTS SIMMER_FLEET SIMMER_FULL SIMMER_REFERENCE_SERVER SIMMER_SOAK SIMMER_TEMPLATES SIMMER_TRACES
	LLAMA_SERVER_BIN_PATH LLAMA_SERVER_TEST_PORT_BASE`)

var (
	ourPrefix = regexp.MustCompile(`^(LLAMA_ARGS?|LLAMA|SIMMER_ARG|SIMMER)_`)
	// othersVariable matches NAME=value for the tests, for other products that are named after llamas, and for what
	// Kubernetes adds to a pod for each service.
	othersVariable = regexp.MustCompile(`^SIMMER_TEST_|^LLAMA_(CLOUD|INDEX|PARSE|STACK|SWAP)_|` +
		`^\w+_(SERVICE_(HOST|PORT\w*)=|PORT_\d+_(TCP|UDP|SCTP)\w*=|PORT=(tcp|udp|sctp)://)`)
	aboutKeys = regexp.MustCompile(`(_|API)KEY(S|FILE|\d+)?(_|$)|_(AUTH|PASSWORD|SECRET)(_|$)|^(LLAMA|SIMMER)(_ARG|_SERVER)?(_API|_ACCESS|_BEARER)?_TOKEN$`)
)

// checkVariables returns a warning for each variable that looks like ours but is not read. One about keys is an error,
// since whoever set it believes that the server is locked. No message holds a value.
func checkVariables(environ []string) (warnings []string, err error) {
	known := knownVariables()
	for _, entry := range slices.Sorted(slices.Values(environ)) {
		name, value, _ := strings.Cut(entry, "=")
		plain := strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		if value == "" || !ourPrefix.MatchString(plain) || slices.Contains(known, name) || othersVariable.MatchString(entry) {
			continue
		}
		// Prefixes are easily confused, so only the rest counts.
		nearest := nearestName(plain, known, func(name string) string { return ourPrefix.ReplaceAllString(name, "") })
		message := "unknown variable " + name + ": docs/flags.md lists the variables"
		if nearest != "" {
			message = "unknown variable " + name + ": did you mean " + nearest + "?"
		}
		if aboutKeys.MatchString(plain) || strings.Contains(nearest, "API_KEY") {
			err = errors.Join(err, errors.New(message+" (keys come only from LLAMA_API_KEY, LLAMA_ARG_API_KEY_FILE, SIMMER_KEYS_FILE and their flags, so rename or unset it)"))
		} else {
			warnings = append(warnings, message)
		}
	}
	return warnings, err
}

func knownVariables() (names []string) {
	for _, f := range allFlags() {
		for _, variable := range strings.Fields(f.variable) {
			names = append(names, variable)
			if negation := f.negatingVariable(variable); negation != "" {
				names = append(names, negation)
			}
		}
	}
	return append(names, variablesWithoutFlag...)
}

// CheckEnvironment is checkVariables for a server. An empty variable counts as unset, which for a key deserves a word.
func (c *Config) CheckEnvironment(environ []string) error {
	warnings, err := checkVariables(environ)
	c.Notices = append(c.Notices, warnings...)
	for _, name := range []string{"LLAMA_API_KEY", "LLAMA_ARG_API_KEY_FILE", "SIMMER_KEYS_FILE"} {
		if !c.Server.HasKeys() && slices.Contains(environ, name+"=") {
			c.Notices = append(c.Notices, name+" is empty, so the server asks for no key")
		}
	}
	return err
}

// WarnOfUnknownVariables is checkVariables for a subcommand, which has no log, and no server to leave open.
func WarnOfUnknownVariables() {
	warnings, err := checkVariables(os.Environ())
	if err != nil {
		warnings = append(warnings, err.Error())
	}
	for _, warning := range warnings {
		fmt.Fprintln(os.Stderr, "simmer:", warning)
	}
}
