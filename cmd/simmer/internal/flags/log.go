package flags

// The verbosities are llama-server's: 0 for nothing, then errors, warnings, information and debugging.
const InfoVerbosity, DebugVerbosity = 3, 4

type LogConfig struct {
	Verbosity          int
	Disabled           bool
	File               string
	Prefix, Timestamps bool
	JSONL              bool
	// Colors is nil to colour a terminal alone.
	Colors *bool
}

var defaultLogConfig = LogConfig{Verbosity: InfoVerbosity, Prefix: true, Timestamps: true}

var logFlags = flagGroup{"Log", []flag{
	{"-v --verbose --log-verbose", "", "", "-lv 4, and a request's verbose field is on by default", setVerbose},
	{"-lv --verbosity --log-verbosity", "N", "LLAMA_ARG_LOG_VERBOSITY LLAMA_LOG_VERBOSITY", "0 nothing, 1 errors, 2 warnings, 3 information, 4 or more also all of llama.cpp's own log (default: 3)", integer(0, func(c *Config) *int { return &c.Log.Verbosity })},
	{"--log-disable", "", "", "log nothing", toggle(func(c *Config) *bool { return &c.Log.Disabled }, true)},
	{"--log-file", "FILE", "LLAMA_ARG_LOG_FILE LLAMA_LOG_FILE", "append the log to a file as well", path(func(c *Config) *string { return &c.Log.File })},
	{"--log-jsonl | --no-log-jsonl", "", "LLAMA_ARG_LOG_JSONL", "log to standard output, as a JSON object on each line (default: off)", toggle(func(c *Config) *bool { return &c.Log.JSONL }, true)},
	{"--log-colors", "[on|off|auto]", "LLAMA_ARG_LOG_COLORS LLAMA_LOG_COLORS", "colour warnings and errors (default: auto, on a terminal)", setLogColors},
	{"--log-prefix | --no-log-prefix", "", "LLAMA_ARG_LOG_PREFIX", "begin each line with its time and level (default: on)", toggle(func(c *Config) *bool { return &c.Log.Prefix }, true)},
	{"--log-timestamps | --no-log-timestamps", "", "LLAMA_ARG_LOG_TIMESTAMPS", "put the time in that prefix (default: on)", toggle(func(c *Config) *bool { return &c.Log.Timestamps }, true)},
}}

func setLogColors(c *Config, value string) error {
	if value == "auto" || value == "-1" {
		c.Log.Colors = nil
		return nil
	}
	on, err := parseSwitch(value)
	c.Log.Colors = &on
	return err
}
