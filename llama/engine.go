// Package llama binds llama.cpp through its public C headers. It is the only
// package that imports C, and it checks arguments first, since a failed
// assertion in the engine ends the process.
package llama

// #cgo CXXFLAGS: -std=c++17
// #cgo LDFLAGS: -lllama -lggml -lggml-base
// #cgo linux LDFLAGS: -ldl
// #define _GNU_SOURCE
// #include <dlfcn.h>
// #include <stdlib.h>
// #include "shim.h"
import "C"

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/klauspost/cpuid/v2"
)

// EngineInfo describes the llama.cpp that this program runs on.
type EngineInfo struct {
	Build string
	// BuildInfo is in the form that llama-server's clients parse. Its number is 0, as in any build made outside a git clone.
	BuildInfo string
	Backends  []string
	// Devices are as they were before any model was loaded.
	Devices     []Device
	CPUFeatures []string
	// UnusedCPUFeatures are vector instructions that the CPU has and the engine was built without.
	UnusedCPUFeatures []string
}

var initEngine = sync.OnceFunc(func() {
	dir := C.CString(libraryDir())
	defer C.free(unsafe.Pointer(dir))
	C.shim_init(dir)
})

// libraryDir is the folder from which the engine was loaded, wherever it has been moved.
func libraryDir() string {
	var library C.Dl_info
	C.dladdr(unsafe.Pointer(C.ggml_version()), &library)
	return filepath.Dir(C.GoString(library.dli_fname))
}

// engineInfo is kept, since asking a remote device for its memory would cut in on a running model's connection.
var engineInfo atomic.Pointer[EngineInfo]

// Engine starts the engine if need be, and describes it.
func Engine() EngineInfo {
	if info := engineInfo.Load(); info != nil {
		return *info
	}
	initEngine()
	info := EngineInfo{Build: build(), Backends: backends(), Devices: devices(), CPUFeatures: cpuFeatures()}
	info.BuildInfo = "b0-" + cmp.Or(commitHash.FindString(info.Build), "unknown")
	info.UnusedCPUFeatures = unusedFeatures(info.CPUFeatures, cpuid.CPU.Has)
	engineInfo.Store(&info)
	return info
}

func backends() (names []string) {
	for i := range C.ggml_backend_reg_count() {
		names = append(names, C.GoString(C.ggml_backend_reg_name(C.ggml_backend_reg_get(i))))
	}
	return names
}

func build() string {
	// Only a build in a git clone knows its commit.
	return strings.TrimSuffix(fmt.Sprintf("%s, ggml %s %s", engineBuild, C.GoString(C.ggml_version()), C.GoString(C.ggml_commit())), " unknown")
}

var commitHash = regexp.MustCompile(`\b[0-9a-f]{7,}\b`)

func cpuFeatures() []string {
	var names []string
	for f := C.shim_cpu_features(); f != nil && f.name != nil; f = (*C.struct_ggml_backend_feature)(unsafe.Add(unsafe.Pointer(f), unsafe.Sizeof(*f))) {
		names = append(names, C.GoString(f.name))
	}
	return names
}

// vectorFeatures pairs ggml's names with the CPU's.
var vectorFeatures = []struct {
	name string
	id   cpuid.FeatureID
}{
	{"AVX", cpuid.AVX},
	{"AVX2", cpuid.AVX2},
	{"FMA", cpuid.FMA3},
	{"F16C", cpuid.F16C},
	{"AVX512", cpuid.AVX512F},
	{"NEON", cpuid.ASIMD},
	{"DOTPROD", cpuid.ASIMDDP},
}

func unusedFeatures(used []string, cpuHas func(cpuid.FeatureID) bool) []string {
	var unused []string
	for _, f := range vectorFeatures {
		if cpuHas(f.id) && !slices.Contains(used, f.name) {
			unused = append(unused, f.name)
		}
	}
	return unused
}

// defaultThreads is one per physical core that the process may use: a second
// thread on a core only competes for its vector units.
func defaultThreads() int {
	cores := runtime.NumCPU() / max(1, cpuid.CPU.ThreadsPerCore)
	return max(1, min(cores, runtime.GOMAXPROCS(0)))
}
