package llama

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The engine tells only its log which buffers it made: "model" for weights, and the others for a pool.
var (
	bufferMessage = regexp.MustCompile(`(?m)(\S+) (?:(?:model|KV|RS|rotation|DSV4 \S+ state) buffer|MoE cache) size = +([\d.]+) MiB`)
	mappedMessage = regexp.MustCompile(`_Mapped model buffer|lazy read enabled`)
	lazyMessage   = regexp.MustCompile(`\(size = (\d+) MiB\) lazy read enabled`)
)

// describeBuffers sums the buffers in the engine's log by place: "12.0 MiB in RAM, 4096.0 MiB on CUDA0".
func describeBuffers(log string) string {
	var places []string
	mib := map[string]float64{}
	for _, match := range bufferMessage.FindAllStringSubmatch(log, -1) {
		place := "on " + strings.TrimSuffix(match[1], "_Mapped")
		if hostBuffer.MatchString(match[1]) || match[1] == "AMX" {
			place = "in RAM"
		}
		if !slices.Contains(places, place) {
			places = append(places, place)
		}
		size, _ := strconv.ParseFloat(match[2], 64)
		mib[place] += size
	}
	if len(places) == 0 {
		return "no buffers reported"
	}
	// A table that is read row by row is reported among the buffers in RAM too.
	for _, match := range lazyMessage.FindAllStringSubmatch(log, -1) {
		const place = "left on disk"
		if !slices.Contains(places, place) {
			places = append(places, place)
		}
		size, _ := strconv.ParseFloat(match[1], 64)
		mib["in RAM"], mib[place] = mib["in RAM"]-size, mib[place]+size
	}
	for i, place := range places {
		places[i] = fmt.Sprintf("%.1f MiB %s", mib[place], place)
	}
	return strings.Join(places, ", ")
}
