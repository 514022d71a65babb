package hub

import (
	"fmt"
	"io"
	"os"
	"path"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// reporter tells the user what is going on. It drops write errors, because a
// closed log is no reason to lose a download.
type reporter struct {
	out        io.Writer
	isTerminal bool
	// onBytes may be nil.
	onBytes   func(file string, done, total int64)
	onPartial func(blob string)
}

func newReporter(out io.Writer) reporter {
	if out == nil {
		return reporter{out: io.Discard}
	}
	file, isFile := out.(*os.File)
	return reporter{out: out, isTerminal: isFile && term.IsTerminal(int(file.Fd()))}
}

func (r reporter) line(format string, args ...any) {
	_, _ = fmt.Fprintf(r.out, format+"\n", args...)
}

// meter shows one download by counting what is written to it. Write never fails.
type meter interface {
	io.Writer
	stop()
}

func (r reporter) startMeter(name string, doneBytes, totalBytes int64) meter {
	if doneBytes > 0 {
		r.line("resuming %s at %s of %s", name, formatBytes(doneBytes), formatBytes(totalBytes))
	} else {
		r.line("downloading %s (%s)", name, formatBytes(totalBytes))
	}
	if !r.isTerminal || r.onBytes != nil || doneBytes >= totalBytes {
		return &lineMeter{r, path.Base(name), doneBytes, totalBytes}
	}
	// The bar covers only what is left, which keeps its speed and estimate true.
	return barMeter{r, progressbar.NewOptions64(totalBytes-doneBytes,
		progressbar.OptionSetWriter(r.out),
		progressbar.OptionShowBytes(true),
		progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(20),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionThrottle(100*time.Millisecond),
	)}
}

type barMeter struct {
	report reporter
	bar    *progressbar.ProgressBar
}

func (m barMeter) Write(p []byte) (int, error) {
	_ = m.bar.Add(len(p))
	return len(p), nil
}

func (m barMeter) stop() { m.report.line("") }

// lineMeter prints a line at each quarter, for logs.
type lineMeter struct {
	report                reporter
	name                  string
	doneBytes, totalBytes int64
}

func (m *lineMeter) Write(p []byte) (int, error) {
	before := m.quarters()
	m.doneBytes += int64(len(p))
	if m.report.onBytes != nil {
		m.report.onBytes(m.name, m.doneBytes, m.totalBytes)
	}
	if now := m.quarters(); now > before {
		m.report.line("%s: %d%%", m.name, 25*now)
	}
	return len(p), nil
}

func (m *lineMeter) quarters() int64 { return 4 * m.doneBytes / m.totalBytes }

func (m *lineMeter) stop() {}

func formatBytes(n int64) string {
	if n >= 1e9 {
		return fmt.Sprintf("%.1f GB", float64(n)/1e9)
	}
	return fmt.Sprintf("%.1f MB", float64(n)/1e6)
}
