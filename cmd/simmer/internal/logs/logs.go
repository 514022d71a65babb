// Package logs writes the log as the flags ask: as text or JSON, to the terminal and a file.
package logs

import (
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"simmer/cmd/simmer/internal/flags"
	"simmer/llama"
)

// lastWords takes the error that ends the process, which no flag silences.
var lastWords io.Writer = os.Stderr

// PrintFatal reports the error that ends the process.
func PrintFatal(err error) { _, _ = fmt.Fprintln(lastWords, "simmer:", err) }

// SetUp directs the log, and writes the notices of the flags to it.
func SetUp(c *flags.Config) error {
	out := logWriter{LogConfig: c.Log, file: io.Discard}
	if out.Disabled {
		out.Verbosity = 0
	}
	if out.Colors == nil {
		out.Colors = new(term.IsTerminal(int(os.Stderr.Fd())))
	}
	if c.Log.File != "" {
		file, err := os.OpenFile(c.Log.File, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
		if err != nil {
			return fmt.Errorf("--log-file: %w", err)
		}
		out.file = file
	}
	var own, engine io.Writer = out, io.MultiWriter(os.Stderr, out.file)
	lastWords = engine
	if c.Log.JSONL {
		lines := io.MultiWriter(os.Stdout, out.file)
		own, engine = jsonLog{lines, ""}, jsonLog{lines, "debug"}
		lastWords = io.MultiWriter(os.Stderr, jsonLog{lines, "error"})
	}
	log.SetFlags(0)
	log.SetOutput(own)
	// slog's levels are four apart.
	slog.SetLogLoggerLevel(slog.LevelInfo + slog.Level(4*(flags.InfoVerbosity-min(out.Verbosity, flags.DebugVerbosity))))
	if out.Verbosity >= flags.DebugVerbosity {
		llama.SetLog(engine)
	}
	for _, line := range c.Notices {
		slog.Warn(line)
	}
	return nil
}

// logWriter takes the lines of slog's default handler, which begin with their level.
type logWriter struct {
	flags.LogConfig
	file io.Writer
}

var levelColors = map[string]string{"WARN": "\x1b[33m", "ERROR": "\x1b[31m"}

func (w logWriter) Write(p []byte) (int, error) {
	line := strings.TrimSuffix(string(p), "\n")
	level, message, _ := strings.Cut(line, " ")
	switch {
	case !w.Prefix:
		line = message
	case w.Timestamps:
		line = time.Now().Format("2006/01/02 15:04:05 ") + line
	}
	_, _ = fmt.Fprintln(w.file, line) // A full disk must not silence the terminal.
	if color := levelColors[level]; *w.Colors && color != "" {
		line = color + line + "\x1b[0m"
	}
	_, err := fmt.Fprintln(os.Stderr, line)
	return len(p), err
}
