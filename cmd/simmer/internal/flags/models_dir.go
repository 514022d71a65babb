package flags

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"simmer/llama"
)

// scanModels returns a preset for each GGUF file in dir, and for each folder in it that has a model.
func scanModels(dir string) (map[string]preset, error) {
	models, _, folders, err := listGGUF(dir)
	if err != nil {
		return nil, fmt.Errorf("--models-dir: %w", err)
	}
	presets := map[string]preset{}
	for _, file := range models {
		name := strings.TrimSuffix(filepath.Base(file), ".gguf")
		if at := strings.LastIndex(name, "-00001-of-"); at > 0 {
			name = name[:at]
		}
		presets[name] = preset{{"model", file}}
	}
	for _, folder := range folders {
		models, projectors, _, err := listGGUF(folder)
		if err != nil {
			slog.Warn("skipping a folder of --models-dir", "cause", err)
		}
		if len(models) == 0 {
			continue
		}
		if len(models) > 1 {
			slog.Warn(folder+" has several models: serving the first, and a preset can name the others", "model", models[0])
		}
		found := preset{{"model", models[0]}}
		if len(projectors) > 0 {
			found = append(found, presetKey{"mmproj", projectors[0]})
		}
		presets[filepath.Base(folder)] = found
	}
	return presets, nil
}

// listGGUF follows links, and takes the parts of a split model as one.
func listGGUF(dir string) (models, projectors, folders []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		name, file := entry.Name(), filepath.Join(dir, entry.Name())
		switch info, err := os.Stat(file); {
		case strings.HasPrefix(name, "."):
		case err == nil && info.IsDir():
			folders = append(folders, file)
		case !strings.HasSuffix(name, ".gguf"):
		case strings.Contains(name, "mmproj"):
			projectors = append(projectors, file)
		default:
			models = append(models, llama.ModelFiles(file)[0])
		}
	}
	return slices.Compact(models), projectors, folders, err
}
