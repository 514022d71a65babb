// Dockerlint runs the checks of `docker build --check` on Dockerfiles, without a Docker engine or a registry.
// It is a module of its own, to keep BuildKit out of Simmer's dependencies.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/moby/buildkit/client/llb/sourceresolver"
	"github.com/moby/buildkit/frontend/dockerfile/dockerfile2llb"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// blankImages answers for every base image with one that sets only PATH.
type blankImages struct{}

func (blankImages) ResolveImageConfig(_ context.Context, ref string, _ sourceresolver.Opt) (string, digest.Digest, []byte, error) {
	return ref, "", fmt.Appendf(nil, `{"os": "linux", "architecture": "amd64", "config": {"Env": ["PATH=/bin"]}, "rootfs": {"diff_ids": [%q]}}`, digest.FromString("")), nil
}

func main() {
	status := 0
	for _, file := range os.Args[1:] {
		report := func(problem any) {
			fmt.Fprintf(os.Stderr, "%s: %v\n", file, problem)
			status = 1
		}
		options := dockerfile2llb.ConvertOpt{MetaResolver: blankImages{}, AllStages: true, TargetPlatform: &ocispec.Platform{OS: "linux", Architecture: "amd64"}}
		options.Warn = func(rule, _, _, message string, _ []parser.Range) { report(rule + ": " + message) }
		text, err := os.ReadFile(file)
		if err == nil {
			_, err = dockerfile2llb.Dockerfile2LLB(context.Background(), text, options)
		}
		if err != nil {
			report(err)
		}
	}
	os.Exit(status)
}
