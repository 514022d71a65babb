package tests

import (
	"io"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// logFile is a process's output. Unlike a pipe's reader, it has every line by the time of the reply that follows it.
type logFile struct{ file *os.File }

// newLogFile returns one without a name, which is gone once nothing refers to it.
func newLogFile(t testing.TB) logFile {
	file, err := os.CreateTemp("", "simmer-log")
	require.NoError(t, err)
	require.NoError(t, os.Remove(file.Name()))
	return logFile{file}
}

func (l logFile) String() string {
	text, err := io.ReadAll(io.NewSectionReader(l.file, 0, math.MaxInt64))
	if err != nil {
		panic(err)
	}
	return string(text)
}
