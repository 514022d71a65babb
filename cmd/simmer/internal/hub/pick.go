package hub

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// defaultQuants is llama-server's order of preference. "" takes any model.
var defaultQuants = []string{"Q4_K_M", "Q8_0", ""}

const quantPattern = `(?:UD-)?(?:[IT]?Q\d\w*|(?:B|MX|NV)?FP?\d+\w*)`

var (
	// Projectors, calibration data and draft heads are GGUF but cannot be served.
	companionName = regexp.MustCompile(`(?i:mmproj|imatrix)|(mtp|eagle3|dflash|dspark)-`)
	splitSuffix   = regexp.MustCompile(`-(\d{5})-of-(\d{5})\.gguf$`)
	quantInPath   = regexp.MustCompile(`(?i)(?:^|[-._/])(` + quantPattern + `)`)
)

// model is one set of weights, in one file or several.
type model struct {
	stem  string   // path without the part number and extension
	parts []string // every path that it needs, in order
}

// pickModel returns the parts of the model that quant names among paths.
func pickModel(paths []string, quant string) ([]string, error) {
	models := modelsIn(paths)
	if len(models) == 0 {
		return nil, errors.New("no GGUF model in the repo: look for a conversion, usually named REPO-GGUF")
	}
	for _, wanted := range quantsToTry(quant) {
		if m, ok := matchQuant(models, wanted); ok {
			if part, missing := m.missingPart(paths); missing {
				return nil, fmt.Errorf("the repo lacks %s, a part of the split model", part)
			}
			return m.parts, nil
		}
	}
	var quants []string
	for _, m := range models {
		quants = append(quants, m.quant())
	}
	slices.Sort(quants)
	return nil, fmt.Errorf("no quant %q; the repo has %s", quant, strings.Join(slices.Compact(quants), ", "))
}

func pickQuant(quant string) picker {
	return func(paths []string) ([]string, error) { return pickModel(paths, quant) }
}

// pickFile takes a file by its path, with the other parts if it is one of several.
func pickFile(file string) picker {
	return func(paths []string) ([]string, error) {
		m := model{parts: partsOf(file)}
		if part, missing := m.missingPart(paths); missing {
			return nil, fmt.Errorf("the repo has no file %s", part)
		}
		return m.parts, nil
	}
}

// partsOf returns the paths of all parts of a model, given that of any.
func partsOf(file string) []string {
	split := splitSuffix.FindStringSubmatch(file)
	if split == nil || split[2] == "00000" {
		return []string{file}
	}
	count, _ := strconv.Atoi(split[2])
	parts := make([]string, count)
	for i := range parts {
		parts[i] = fmt.Sprintf("%s-%05d-of-%05d.gguf", strings.TrimSuffix(file, split[0]), i+1, count)
	}
	return parts
}

func quantsToTry(quant string) []string {
	if quant == "" {
		return defaultQuants
	}
	return []string{quant}
}

func modelsIn(paths []string) []model {
	var models []model
	for _, p := range paths {
		stem, hasSuffix := strings.CutSuffix(p, ".gguf")
		if !hasSuffix || companionName.MatchString(path.Base(p)) {
			continue
		}
		split := splitSuffix.FindStringSubmatch(p)
		if split == nil {
			models = append(models, model{stem: stem, parts: []string{p}})
			continue
		}
		if split[1] == "00001" && split[2] != "00000" {
			models = append(models, model{stem: strings.TrimSuffix(p, split[0]), parts: partsOf(p)})
		}
	}
	return models
}

// matchQuant prefers a model whose own quant is the one asked for, so Q4_K_M
// takes UD-Q4_K_M only when there is no plain one.
func matchQuant(models []model, quant string) (model, bool) {
	i := slices.IndexFunc(models, func(m model) bool { return quant == "" || strings.EqualFold(m.quant(), quant) })
	if i < 0 {
		i = slices.IndexFunc(models, func(m model) bool { return m.hasTag(quant) })
	}
	if i < 0 {
		return model{}, false
	}
	return models[i], true
}

// quant is the name that selects m: the last quant in its path, else its stem.
func (m model) quant() string {
	found := quantInPath.FindAllStringSubmatch(m.stem, -1)
	if found == nil {
		return m.stem
	}
	return strings.ToUpper(found[len(found)-1][1])
}

var tagSeparators = strings.NewReplacer(".", "-", "/", "-")

// hasTag reports whether tag is in m's path with a separator or an end on both sides.
func (m model) hasTag(tag string) bool {
	delimited := func(s string) string { return "-" + tagSeparators.Replace(strings.ToUpper(s)) + "-" }
	return strings.Contains(delimited(m.stem), delimited(tag))
}

func (m model) missingPart(paths []string) (string, bool) {
	for _, part := range m.parts {
		if !slices.Contains(paths, part) {
			return part, true
		}
	}
	return "", false
}
