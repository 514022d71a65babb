package hub

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// ProjectorKind and HeadKinds are llama-server's names for the files that go with a model.
const ProjectorKind = "mmproj"

// HeadKinds are the draft heads that Simmer runs, in llama-server's order of preference.
var HeadKinds = []string{"mtp", "dflash", "eagle3"}

// Sidecars says which files to bring with a model, if the repo has them.
type Sidecars struct {
	Projector bool
	// Heads are out of HeadKinds. The first that the repo has is taken.
	Heads []string
}

var (
	projectorName = regexp.MustCompile(`(?i)mmproj.*\.gguf$`)
	headName      = regexp.MustCompile(`(` + strings.Join(HeadKinds, "|") + `)-.*\.gguf$`)
	number        = regexp.MustCompile(`\d+`)
)

// sidecarKind returns "" for a file that is no sidecar.
func sidecarKind(file string) string {
	name := path.Base(file)
	if projectorName.MatchString(name) {
		return ProjectorKind
	}
	if head := headName.FindStringSubmatch(name); head != nil && !strings.Contains(strings.ToLower(name), "imatrix") {
		return head[1]
	}
	return ""
}

// pickSidecar returns the parts of at most one sidecar: from the nearest folder at or above the weights,
// and there the one whose precision is closest to theirs.
func pickSidecar(paths []string, weights, kind string) []string {
	for dir := path.Dir(weights); ; dir = path.Dir(dir) {
		inDir := slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return path.Dir(p) != dir })
		if parts := closestSidecar(inDir, quantOf(weights), kind); parts != nil || dir == path.Dir(dir) {
			return parts
		}
	}
}

func closestSidecar(paths []string, quant, kind string) []string {
	found := slices.DeleteFunc(slices.Clone(paths), func(p string) bool {
		_, missing := model{parts: partsOf(p)}.missingPart(paths)
		return missing || sidecarKind(p) != kind
	})
	if len(found) == 0 {
		return nil
	}
	distance := func(p string) int {
		// As in llama-server, only a head of the same quant beats another of as many bits.
		if kind != ProjectorKind && strings.EqualFold(quantOf(p), quant) {
			return -1
		}
		gap := bitsOf(quantOf(p)) - bitsOf(quant)
		return max(gap, -gap)
	}
	return partsOf(slices.MinFunc(found, func(a, b string) int { return distance(a) - distance(b) }))
}

// pickHead takes the first of the kinds that the weights have.
func pickHead(paths []string, weights string, kinds []string) []string {
	for _, kind := range kinds {
		if parts := pickSidecar(paths, weights, kind); parts != nil {
			return parts
		}
	}
	return nil
}

// pickLoneHead is pickHead for a repo or a snapshot that may lack the model of that quant.
func pickLoneHead(paths []string, quant string, kinds []string) []string {
	if weights, err := pickModel(paths, quant); err == nil {
		return pickHead(paths, weights[0], kinds)
	}
	for _, kind := range kinds {
		if parts := closestSidecar(paths, cmp.Or(quant, defaultQuants[0]), kind); parts != nil {
			return parts
		}
	}
	return nil
}

// sidecarsOf returns the parts of one sidecar of each kind that the weights have.
func sidecarsOf(paths []string, weights string) (files []string) {
	for _, kind := range append([]string{ProjectorKind}, HeadKinds...) {
		files = append(files, pickSidecar(paths, weights, kind)...)
	}
	return files
}

func quantOf(file string) string { return model{stem: strings.TrimSuffix(file, ".gguf")}.quant() }

// bitsOf is the number in a quant, or 0.
func bitsOf(quant string) int {
	bits, _ := strconv.Atoi(number.FindString(quant))
	return bits
}
