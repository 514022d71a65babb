// Package testkit holds what the tests of several packages share.
package testkit

import (
	"cmp"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// Kinds names the test models, one for each kind of memory.
var Kinds = []string{"dense", "swa", "hybrid"}

// Tolerance bounds how far a logit or log-probability may be from a cold run's.
// Another batch split alone moves them by up to 0.17 with an f16 cache, and wrong state by 1.6 or more.
const Tolerance = 0.5

// Full reports whether tests run at their full size, as make test-full has them.
func Full() bool { return os.Getenv("SIMMER_FULL") != "" }

// Size returns a long test's size: the quick one, or the full one under make test-full.
func Size(quick, full int) int {
	if Full() {
		return full
	}
	return quick
}

// Path returns a file in the checkout that make test provides. Prebuilt tests look in SIMMER_TEST_ROOT.
func Path(t testing.TB, name string) string {
	t.Helper()
	_, here, _, _ := runtime.Caller(0)
	path := filepath.Join(cmp.Or(os.Getenv("SIMMER_TEST_ROOT"), filepath.Join(filepath.Dir(here), "..", "..")), name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v: run make test, which sets it up", err)
	}
	return path
}

// Shaped reports whether Kinds stand for models with the shapes of real ones, as under make test-gpu.
// SIMMER_TEST_SHAPES is then the end of their names.
func Shaped() bool { return os.Getenv("SIMMER_TEST_SHAPES") != "" }

// Model returns the path of a test model: one of Kinds, or "trained".
func Model(t testing.TB, name string) string {
	t.Helper()
	if kind := strings.TrimSuffix(name, "-wide"); Shaped() && slices.Contains(Kinds, kind) {
		name = kind + "-" + os.Getenv("SIMMER_TEST_SHAPES")
	}
	return Path(t, filepath.Join("testdata", "models", name+".gguf"))
}

// EachKind runs a subtest for each kind of memory.
func EachKind(t *testing.T, test func(t *testing.T, kind string)) {
	t.Helper()
	for _, kind := range Kinds {
		t.Run(kind, func(t *testing.T) { test(t, kind) })
	}
}

// Rand returns a seeded source of random numbers.
func Rand(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

// Tokens returns n random tokens that every test model takes as ordinary text.
func Tokens(random *rand.Rand, n int) []int32 {
	tokens := make([]int32, n)
	for i := range tokens {
		tokens[i] = 256 + random.Int32N(1400)
	}
	return tokens
}

// Distance returns the largest difference between two vectors of logits.
func Distance(a, b []float32) float64 {
	largest := 0.0
	for i := range a {
		largest = math.Max(largest, math.Abs(float64(a[i]-b[i])))
	}
	return largest
}
