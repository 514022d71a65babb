package serve

import (
	"fmt"

	"simmer/cmd/simmer/internal/doctor"
	"simmer/cmd/simmer/internal/flags"
	"simmer/server"
)

// readPins finds the request in each file of --pin, which may be wrapped as a log or a batch has it.
func readPins(files []flags.TextFile) (pins []server.PinFile, err error) {
	for _, file := range files {
		requests, err := doctor.ReadRequests([]byte(file.Text))
		if err != nil {
			return nil, fmt.Errorf("--pin %s: %w", file.Path, err)
		}
		if len(requests) > 1 {
			return nil, fmt.Errorf("--pin %s: it has %d requests: give each a file and a --pin of its own", file.Path, len(requests))
		}
		place, route, body, problem := requests[0].Parts()
		if problem != "" {
			return nil, fmt.Errorf("--pin %s: %s: %s", file.Path, place, problem)
		}
		pins = append(pins, server.PinFile{Path: file.Path, Route: route, Body: []byte(body)})
	}
	return pins, nil
}
