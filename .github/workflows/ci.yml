name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    # Upstream may break at any time, which is news but no fault of a change here.
    continue-on-error: ${{ matrix.newest }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: Linux, os: ubuntu-24.04, newest: false}
          - {name: macOS, os: macos-15, newest: false}
          - {name: Newest llama.cpp, os: ubuntu-24.04, newest: true}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Move the pin to the newest engine
        if: matrix.newest
        run: make pin
      - uses: actions/cache@v4
        with:
          path: ~/.cache/simmer-engine
          key: engine-${{ matrix.os }}-${{ hashFiles('third_party/llama.cpp.pin', 'scripts/engine.sh') }}
      # Portable, as the next runner may have another CPU.
      - name: Build the engine
        run: |
          echo LLAMA_PORTABLE=1 >>"$GITHUB_ENV"
          LLAMA_PORTABLE=1 make reference
      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install the tests' programs, and lint
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -q
          sudo apt-get install -qy --no-install-recommends haproxy zsh fish
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0 # for Chromium's sandbox
          echo SIMMER_FLEET=1 >>"$GITHUB_ENV"
          make tools lint
      - run: make ${{ github.event_name == 'schedule' && runner.os == 'Linux' && 'test-full' || 'test' }}
        env:
          # Where it is true the pages' tests insist on Chromium, which the macOS runners lack.
          CI: ${{ runner.os == 'Linux' }}

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        kind: [cpu, cuda]
    steps:
      - uses: actions/checkout@v5
      - name: Make room for CUDA
        if: matrix.kind == 'cuda'
        run: sudo rm -rf /usr/share/dotnet /usr/local/lib/android
      # One architecture, as all of them take hours here.
      - run: docker build -f Dockerfile.${{ matrix.kind }} --build-arg CUDA_DOCKER_ARCH=86 -t simmer .
      - name: Serve a request twice, on the CPU
        run: |
          make testdata/models/dense.gguf
          docker run -d --name simmer -p 127.0.0.1:8080:8080 -v "$PWD/testdata/models:/models:ro" simmer -m /models/dense.gguf -c 1024
          trap 'docker logs simmer' EXIT
          ask() { curl -fsS --retry 30 --retry-delay 1 --retry-all-errors 127.0.0.1:8080/completion -d '{"prompt": "one two three", "n_predict": 1}'; }
          ask
          ask | jq -e '.timings.cache_n > 0'
          docker exec simmer image.sh health
