# Each target fetches and builds what it needs. The top of scripts/engine.sh has the engine's variables.
#
#   build               bin/simmer; the default target
#   run                 serves a small model that can call tools, or MODEL=file.gguf; ARGS='--port 9000' adds flags
#   install, dist       installs in DESTDIR and PREFIX, or packs an ARCHIVE for other machines
#   test                the tests, with the long ones at a small size; TESTFLAGS=-v goes to go test
#   test-full           test at full size, test-upstream and test-agents; run it before a release
#   test-architectures  compares hits with cold runs on a tiny model of every architecture that the engine can write
#   test-upstream       llama-server's own suite on both servers; ARGS='-k slot' runs a part
#   test-agents         the four real agents, or AGENT=pi; needs Node.js 20, unshare, ip, 1.3 GB and SIMMER_TEMPLATES
#   test-gpu, gpu-kit   runs scripts/test-gpu.sh, or packs it with its binaries; the kit needs nvcc but no card
#   fuzz                each fuzz target for FUZZTIME; TARGET=Parser runs FuzzParser alone
#   soak                the load and crash tests at full size
#   bench               scripts/bench.sh with PARTS and ARGS, into bin/bench; without PARTS, the Go benchmarks too
#   promises            records new flags, routes and format versions in testdata/promises
#   lint, lint-deploy   every linter, or only those of the Dockerfiles, the Compose file and the workflow
#   tools               the programs in scripts/tools.txt; needs micromamba
#   engine, reference   the engine alone, or with its llama-server and its writer of test models
#   models              the test models, in testdata/models; each script that writes one describes it
#   pin                 moves to the engine in the newest llama-cpp-python, or in PACKAGE=VERSION
#   clean               removes all of the above but the engine
#
# Tests skip if they lack Chromium, HAProxy, zsh, fish, systemd-analyze, Mesa's lavapipe, or one of these folders:
#
#   SIMMER_TEMPLATES    public models' chat templates
#   SIMMER_TRACES       agents' sessions, as internal/trace reads them
#   SIMMER_FAULTS       requests from public bug reports, as tests/faults_test.go reads them
#
# SIMMER_FULL=1 runs the long tests at full size, and SIMMER_FLEET=1 fails the fleet's test if it lacks its programs.

export GOTOOLCHAIN := go1.27.3
export CGO_ENABLED := 1

PYTHON ?= python3
DEFAULT_MODEL := ggml-org/Qwen3-1.7B-GGUF:Q4_K_M
TINY_MODELS := $(patsubst %,testdata/models/%.gguf,dense swa hybrid yarn longrope)
WIDE_MODELS := $(patsubst %,testdata/models/%-wide.gguf,dense swa hybrid)
TIMING_MODEL := testdata/models/hybrid-135m.gguf
TRAINED_MODEL := testdata/models/trained.gguf
ENCODERS := $(patsubst %,testdata/models/%.gguf,embedding reranker)
VISION_MODELS := $(patsubst %,testdata/models/%.gguf,projector qwen2vl-projector qwen2vl qwen35)
HEAD_MODELS := $(patsubst %,testdata/models/%.gguf,mtp-hybrid mtp-dense mtp-swa mtp-wrong \
	target-hybrid target-dense head-mtp head-eagle3 head-dflash)
HEAD_TIMING_MODELS := $(patsubst %,testdata/models/%.gguf,mtp-middle mtp-middle-wrong)
VENV := third_party/venv
AGENTS := third_party/agents
GOLANGCI_VERSION := v2.15.0
GOLANGCI := third_party/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
TOOLS := third_party/tools
DOCKERLINT := third_party/dockerlint/dockerlint
PYTHON_SCRIPTS := $(wildcard scripts/*-gguf scripts/*.py tests/upstream/*.py)

PREFIX ?= /usr/local
export COMMIT := $(shell git --git-dir=.git describe --always --abbrev=12 --dirty=-modified --exclude='*' 2>/dev/null)
PLATFORM = $(shell uname -sm | tr 'A-Z ' 'a-z-')

.PHONY: build run test test-agents soak fuzz promises bench lint clean engine reference pin models
.PHONY: test-with-race test-without-race test-full test-architectures test-upstream
.PHONY: install dist gpu-kit test-gpu gpu-tests tools lint-deploy

build: engine
	go build -ldflags '$(if $(COMMIT),-X simmer/cmd/simmer/internal/about.Commit=$(COMMIT))' -o bin/simmer ./cmd/simmer

# Paths reach the scripts as variables, so that they need no quoting.
install: export TREE = $(DESTDIR)$(PREFIX)
install:
	scripts/engine.sh scripts/install.sh "$$TREE"

dist gpu-kit: export LLAMA_PORTABLE ?= 1

dist: export ARCHIVE ?= dist/simmer-$(or $(COMMIT),unknown)-$(PLATFORM).tar.gz
dist:
	scripts/engine.sh scripts/archive.sh simmer "$$ARCHIVE"

gpu-kit: export ARCHIVE ?= dist/simmer-gpu-kit-$(or $(COMMIT),unknown)-$(PLATFORM).tar.gz
gpu-kit: $(TINY_MODELS) $(WIDE_MODELS) $(TRAINED_MODEL)
	scripts/engine.sh scripts/archive.sh simmer-gpu-kit "$$ARCHIVE"

# The kit has this Makefile and the binaries, but no sources.
test-gpu: $(if $(wildcard go.mod),gpu-tests)
	$(if $(wildcard go.mod),PYTHON=$(VENV)/bin/python scripts/engine.sh) scripts/test-gpu.sh $(ARGS)

gpu-tests: build reference $(TINY_MODELS) $(WIDE_MODELS) $(TRAINED_MODEL) $(VENV)/models.installed
	go test -c -vet=off -o bin/ ./llama ./slots

# Behind a variable, because even `make -n` runs a recipe line that names $(MAKE).
make_trained = $(MAKE) --no-print-directory $(TRAINED_MODEL)

run: build
	@model="$(MODEL)"; \
	if [ -z "$$model" ] && ! model=$$(bin/simmer pull $(DEFAULT_MODEL)); then \
		echo "Could not get $(DEFAULT_MODEL); serving the much smaller $(TRAINED_MODEL) instead." >&2; \
		$(make_trained) || exit; \
		model=$(TRAINED_MODEL); \
	fi; \
	exec bin/simmer -m "$$model" -c 16384 $(ARGS)

# The race detector is slow, so it skips the packages whose tests start no goroutines, and the tests that only drive bin/simmer.
PACKAGES = $(patsubst %/,./%,$(sort $(dir $(shell find cmd internal llama server slots tests -name '*_test.go'))))
NO_RACE = $(filter ./tests $(if $(SIMMER_FULL),,./tests/% ./llama %/chat %/doctor %/draft %/grammar %/output %/plan %/prefix %/volatile),$(PACKAGES))
# -count=1, because Go's test cache does not notice a new bin/simmer or llama-server.
go_test = PATH="$$PATH:/usr/sbin:$(CURDIR)/$(TOOLS)/bin" OMP_WAIT_POLICY=passive scripts/engine.sh go test -count=1 -vet=off -timeout 90m $(TESTFLAGS)

# Side by side, since many tests wait more than they compute.
test: build reference models
	@$(MAKE) --no-print-directory -j 2 test-with-race test-without-race

test-with-race:
	$(go_test) -race $(filter-out $(NO_RACE),$(PACKAGES))

test-without-race:
	$(go_test) $(NO_RACE)

test-full:
	SIMMER_FULL=1 $(MAKE) -j 1 test test-upstream test-agents

test-architectures: build reference
	SIMMER_FULL=1 $(go_test) -v -run '^TestArchitectures$$' ./tests/

# Go builds the tests outside the namespace, where it can download modules, and runs them inside.
test-agents: build testdata/models/hybrid.gguf $(AGENTS)/installed
	@test -f "$$SIMMER_TEMPLATES/qwen3.5.jinja" || { echo "SIMMER_TEMPLATES must name a folder that has qwen3.5.jinja." >&2; exit 1; }
	SIMMER_TEMPLATES=$$(realpath "$$SIMMER_TEMPLATES") SIMMER_AGENTS="$(CURDIR)/$(AGENTS)" \
		go test -exec '"$(CURDIR)/scripts/loopback-only.sh"' -v -count=1 -timeout 60m -run '^TestAgents$$/$(AGENT)' ./tests/

test-upstream: build reference models $(VENV)/upstream.installed
	scripts/engine.sh $(VENV)/bin/python tests/upstream/compare.py $(ARGS)

soak: build models
	SIMMER_SOAK=1 scripts/engine.sh go test -v -count=1 -timeout 60m -p 1 -run 'Soak|Crashes|DamageCosts|FullDisk|FlippedBit' ./tests/ ./slots/internal/disk/

FUZZTIME ?= 30s

# Go fuzzes one target at a time.
fuzz: engine models
	@grep -rHo --include='*_test.go' '^func Fuzz$(TARGET)[A-Za-z]*' llama server slots tests | sed 's/:func / /' | while read -r file name; do \
		echo "$$name"; \
		scripts/engine.sh go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) "./$${file%/*}" </dev/null || exit; \
	done

promises: engine models
	scripts/engine.sh go test -count=1 -run Promised ./cmd/simmer ./cmd/simmer/internal/flags ./server ./slots -record

bench: build reference models $(TIMING_MODEL) $(HEAD_TIMING_MODELS)
	scripts/engine.sh scripts/bench.sh bin/bench $(PARTS) $(ARGS)
	$(if $(PARTS),,scripts/engine.sh go test -run '^$$' -bench . -benchtime 1x -timeout 60m -p 1 ./...)

lint: engine lint-deploy $(VENV)/lint.installed $(GOLANGCI)
	$(VENV)/bin/shellcheck --external-sources scripts/*.sh .ci/run
	$(VENV)/bin/ruff check --no-cache $(PYTHON_SCRIPTS)
	$(VENV)/bin/ruff format --no-cache --diff $(PYTHON_SCRIPTS)
	$(VENV)/bin/mypy --strict --scripts-are-modules --cache-dir $(VENV)/mypy-cache $(PYTHON_SCRIPTS)
	go vet ./...
	$(GOLANGCI) run

lint-deploy: tools $(DOCKERLINT) $(VENV)/lint.installed
	$(DOCKERLINT) Dockerfile.cpu Dockerfile.cuda
	$(TOOLS)/bin/docker-compose -f deploy/compose.yaml --profile cpu --profile cuda config --quiet
	PATH="$$PATH:$(CURDIR)/$(VENV)/bin" $(TOOLS)/bin/actionlint .github/workflows/*.yml

clean:
	rm -rf bin dist llama/engine_flags.go testdata/models third_party/*/

engine:
	@scripts/engine.sh

reference:
	@scripts/engine.sh --with llama-server --with test-llama-archs

pin:
	scripts/engine-pin.sh '$(PACKAGE)'

models: $(TINY_MODELS) $(WIDE_MODELS) $(VISION_MODELS) $(TRAINED_MODEL) $(ENCODERS) $(HEAD_MODELS) $(VENV)/models.installed

$(TINY_MODELS): testdata/models/%.gguf: scripts/tiny-gguf
	@mkdir -p $(@D)
	$(PYTHON) $< $* $@.$$$$.tmp && mv $@.$$$$.tmp $@

$(WIDE_MODELS) $(TIMING_MODEL): testdata/models/%.gguf: scripts/tiny-gguf
	@mkdir -p $(@D)
	$(PYTHON) $< $(firstword $(subst -, ,$*)) $@.$$$$.tmp --size $(lastword $(subst -, ,$*)) && mv $@.$$$$.tmp $@

$(VISION_MODELS): testdata/models/%.gguf: scripts/tiny-vision-gguf testdata/models/dense.gguf | $(VENV)/models.installed
	$(VENV)/bin/python $< $* testdata/models/dense.gguf $@.$$$$.tmp && mv $@.$$$$.tmp $@

head_args.mtp-hybrid := hybrid mtp
head_args.mtp-dense := dense mtp
head_args.mtp-swa := swa mtp
head_args.mtp-wrong := hybrid mtp --right never
head_args.target-hybrid := hybrid target
head_args.target-dense := dense target
head_args.head-mtp := hybrid head-mtp
head_args.head-eagle3 := hybrid head-eagle3
head_args.head-dflash := hybrid head-dflash
head_args.mtp-middle := hybrid mtp --size middle --right always
head_args.mtp-middle-wrong := hybrid mtp --size middle --right never

$(HEAD_MODELS) $(HEAD_TIMING_MODELS): testdata/models/%.gguf: scripts/head-gguf scripts/shaped-gguf scripts/tiny-gguf | $(VENV)/models.installed
	@mkdir -p $(@D)
	$(VENV)/bin/python $< $(head_args.$*) $@.$$$$.tmp && mv $@.$$$$.tmp $@

$(ENCODERS): testdata/models/%.gguf: scripts/bert-gguf scripts/checkpoint.py | $(VENV)/models.installed
	@mkdir -p $(@D)
	$(VENV)/bin/python $< $* $@.$$$$.tmp && mv $@.$$$$.tmp $@

$(TRAINED_MODEL): scripts/smollm-gguf scripts/checkpoint.py | $(VENV)/models.installed
	@mkdir -p $(@D)
	$(VENV)/bin/python $< $@.$$$$.tmp && mv $@.$$$$.tmp $@

$(VENV)/models.installed: scripts/requirements-models.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

$(VENV)/upstream.installed: tests/upstream/requirements.txt $(VENV)/models.installed
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

# In the same environment, as mypy reads the types of the scripts' packages.
$(VENV)/lint.installed: scripts/requirements-lint.txt $(VENV)/upstream.installed
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

# Not npm ci, which refuses a lock file that lacks OpenCode's builds for other systems.
$(AGENTS)/installed: tests/agents/package.json tests/agents/package-lock.json
	@mkdir -p $(@D)
	cp $^ $(@D)
	cd $(@D) && npm install --no-audit --no-fund
	@touch $@

tools: $(TOOLS)/installed

$(TOOLS)/installed: scripts/tools.txt
	rm -rf $(@D)
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(@D)" --override-channels --channel conda-forge --file $<
	@touch $@

$(DOCKERLINT): $(wildcard scripts/dockerlint/*)
	CGO_ENABLED=0 nice go build -C scripts/dockerlint -o "$(CURDIR)/$@"

$(GOLANGCI):
	GOBIN="$(CURDIR)/$(@D)" nice go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
