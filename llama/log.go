package llama

// #include "shim.h"
import "C"

import (
	"errors"
	"io"
	"strings"
	"sync"
)

// engineLog keeps llama.cpp's latest errors, since its calls fail without a reason.
var engineLog struct {
	sync.Mutex
	out    io.Writer
	errors []string
	// recorded is not nil while record runs.
	recorded *strings.Builder
	warnings warnings
}

const keptEngineErrors = 8

// SetLog sends all of llama.cpp's own messages to w. By default only its warnings are logged.
func SetLog(w io.Writer) {
	engineLog.Lock()
	defer engineLog.Unlock()
	engineLog.out = w
}

//export simmerEngineLog
func simmerEngineLog(level C.int, text *C.char) {
	engineLog.Lock()
	defer engineLog.Unlock()
	if engineLog.out != nil {
		_, _ = io.WriteString(engineLog.out, C.GoString(text))
	}
	if engineLog.out == nil && level == C.GGML_LOG_LEVEL_WARN {
		engineLog.warnings.log(C.GoString(text))
	}
	if engineLog.recorded != nil {
		engineLog.recorded.WriteString(C.GoString(text))
	}
	if level == C.GGML_LOG_LEVEL_ERROR {
		engineLog.errors = append(engineLog.errors, strings.Join(strings.Fields(C.GoString(text)), " "))
		engineLog.errors = engineLog.errors[max(0, len(engineLog.errors)-keptEngineErrors):]
	}
}

// warnAbout names the model that the coming warnings are about.
func warnAbout(path string) {
	engineLog.Lock()
	defer engineLog.Unlock()
	engineLog.warnings.model = path
}

var recording sync.Mutex

// record returns what the engine logs during a call, which is the only place where it tells some things.
// Models and contexts are all created through it, one at a time, so that their messages cannot mix.
func record(call func()) string {
	recording.Lock()
	defer recording.Unlock()
	recordTo := func(b *strings.Builder) {
		engineLog.Lock()
		defer engineLog.Unlock()
		engineLog.recorded = b
	}
	var log strings.Builder
	_ = takeEngineError()
	recordTo(&log)
	call()
	recordTo(nil)
	return log.String()
}

// takeEngineError returns the first error logged since the last call, which names the cause.
func takeEngineError() error {
	engineLog.Lock()
	defer engineLog.Unlock()
	logged := engineLog.errors
	engineLog.errors = nil
	if len(logged) == 0 {
		return errors.New("the engine gave no reason")
	}
	return errors.New(logged[0])
}
