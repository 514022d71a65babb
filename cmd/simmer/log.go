package main

import (
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"simmer/llama"
)

// The verbosities are llama-server's: 0 for nothing, then errors, warnings, information and debugging.
const infoVerbosity, debugVerbosity = 3, 4

type logConfig struct {
	verbosity          int
	disabled           bool
	file               string
	prefix, timestamps bool
	jsonl              bool
	// colors is nil to colour a terminal alone.
	colors *bool
}

var defaultLogConfig = logConfig{verbosity: infoVerbosity, prefix: true, timestamps: true}

var logFlags = flagGroup{"Log", []flag{
	{"-v --verbose --log-verbose", "", "", "-lv 4, and a request's verbose field is on by default", setVerbose},
	{"-lv --verbosity --log-verbosity", "N", "LLAMA_ARG_LOG_VERBOSITY LLAMA_LOG_VERBOSITY", "0 nothing, 1 errors, 2 warnings, 3 information, 4 or more also all of llama.cpp's own log (default: 3)", integer(0, func(c *config) *int { return &c.log.verbosity })},
	{"--log-disable", "", "", "log nothing", toggle(func(c *config) *bool { return &c.log.disabled }, true)},
	{"--log-file", "FILE", "LLAMA_ARG_LOG_FILE LLAMA_LOG_FILE", "append the log to a file as well", path(func(c *config) *string { return &c.log.file })},
	{"--log-jsonl | --no-log-jsonl", "", "LLAMA_ARG_LOG_JSONL", "log to standard output, as a JSON object on each line (default: off)", toggle(func(c *config) *bool { return &c.log.jsonl }, true)},
	{"--log-colors", "[on|off|auto]", "LLAMA_ARG_LOG_COLORS LLAMA_LOG_COLORS", "colour warnings and errors (default: auto, on a terminal)", setLogColors},
	{"--log-prefix | --no-log-prefix", "", "LLAMA_ARG_LOG_PREFIX", "begin each line with its time and level (default: on)", toggle(func(c *config) *bool { return &c.log.prefix }, true)},
	{"--log-timestamps | --no-log-timestamps", "", "LLAMA_ARG_LOG_TIMESTAMPS", "put the time in that prefix (default: on)", toggle(func(c *config) *bool { return &c.log.timestamps }, true)},
}}

func setLogColors(c *config, value string) error {
	if value == "auto" || value == "-1" {
		c.log.colors = nil
		return nil
	}
	on, err := parseSwitch(value)
	c.log.colors = &on
	return err
}

// lastWords takes the error that ends the process, which no flag silences.
var lastWords io.Writer = os.Stderr

func setUpLog(c *config) error {
	out := logWriter{logConfig: c.log, file: io.Discard}
	if out.disabled {
		out.verbosity = 0
	}
	if out.colors == nil {
		out.colors = new(term.IsTerminal(int(os.Stderr.Fd())))
	}
	if c.log.file != "" {
		file, err := os.OpenFile(c.log.file, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
		if err != nil {
			return fmt.Errorf("--log-file: %w", err)
		}
		out.file = file
	}
	var own, engine io.Writer = out, io.MultiWriter(os.Stderr, out.file)
	lastWords = engine
	if c.log.jsonl {
		lines := io.MultiWriter(os.Stdout, out.file)
		own, engine = jsonLog{lines, ""}, jsonLog{lines, "debug"}
		lastWords = io.MultiWriter(os.Stderr, jsonLog{lines, "error"})
	}
	log.SetFlags(0)
	log.SetOutput(own)
	// slog's levels are four apart.
	slog.SetLogLoggerLevel(slog.LevelInfo + slog.Level(4*(infoVerbosity-min(out.verbosity, debugVerbosity))))
	if out.verbosity >= debugVerbosity {
		llama.SetLog(engine)
	}
	for _, line := range c.notices {
		slog.Warn(line)
	}
	return nil
}

// logWriter takes the lines of slog's default handler, which begin with their level.
type logWriter struct {
	logConfig
	file io.Writer
}

var levelColors = map[string]string{"WARN": "\x1b[33m", "ERROR": "\x1b[31m"}

func (w logWriter) Write(p []byte) (int, error) {
	line := strings.TrimSuffix(string(p), "\n")
	level, message, _ := strings.Cut(line, " ")
	switch {
	case !w.prefix:
		line = message
	case w.timestamps:
		line = time.Now().Format("2006/01/02 15:04:05 ") + line
	}
	_, _ = fmt.Fprintln(w.file, line) // A full disk must not silence the terminal.
	if color := levelColors[level]; *w.colors && color != "" {
		line = color + line + "\x1b[0m"
	}
	_, err := fmt.Fprintln(os.Stderr, line)
	return len(p), err
}
