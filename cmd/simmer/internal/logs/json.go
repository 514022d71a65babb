package logs

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"strings"
	"time"
)

var startedAt = time.Now()

// jsonLog turns each write into one line with the fields of llama-server's --log-jsonl, which log collectors are set up for.
type jsonLog struct {
	out io.Writer
	// level is empty where each message begins with its own, as those of slog's default handler do.
	level string
}

func (l jsonLog) Write(p []byte) (int, error) {
	level, message := l.level, strings.TrimSuffix(string(p), "\n")
	if level == "" {
		level, message, _ = strings.Cut(message, " ")
	}
	// The engine prints pieces of a vocabulary, which need not be UTF-8.
	line, err := json.Marshal(struct {
		Type         string `json:"type"`
		Microseconds int64  `json:"time"`
		Level        string `json:"level"`
		Message      string `json:"msg"`
	}{"log", time.Since(startedAt).Microseconds(), strings.ToLower(level), message}, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = l.out.Write(append(line, '\n'))
	}
	return len(p), err
}
