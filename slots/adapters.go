package slots

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"simmer/llama"
)

// adapterLines follow a request's namespace in that of its state.
func adapterLines(adapters []llama.ScaledAdapter) (lines string) {
	for _, a := range adapters {
		lines += fmt.Sprintf("\n%s %g", a.Adapter.ID(), a.Scale)
	}
	return lines
}

// requestIn returns a request whose state has this namespace. It reports false if one of the adapters is not loaded.
func requestIn(scope string, loaded []*llama.Adapter) (Request, bool) {
	lines := strings.Split(scope, "\n")
	request := Request{Namespace: lines[0]}
	for _, line := range lines[1:] {
		id, number, _ := strings.Cut(line, " ")
		at := slices.IndexFunc(loaded, func(a *llama.Adapter) bool { return a.ID() == id })
		scale, err := strconv.ParseFloat(number, 32)
		if at < 0 || err != nil {
			return Request{}, false
		}
		request.Adapters = append(request.Adapters, llama.ScaledAdapter{Adapter: loaded[at], Scale: float32(scale)})
	}
	return request, true
}
