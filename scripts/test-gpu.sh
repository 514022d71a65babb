#!/usr/bin/env bash
# Run the cold-against-warm tests and the benchmark on the GPU, from the binaries in bin.
#
#     test-gpu.sh [FLAG...]
#
# The flags go to `simmer bench`. MODEL names its model.
set -euo pipefail
model=${MODEL:+$(realpath "$MODEL")}
cd -- "$(dirname -- "$0")/.."
export SIMMER_TEST_ROOT=$PWD
results=bin/gpu-results
mkdir -p "$results"

die() { printf 'test-gpu: %s\n' "$*" >&2; exit 1; }

# passes PACKAGE TEST... fails unless each test ran: Go counts one that is skipped or renamed as a success.
passes() {
	local log=$results/$1.log name
	"bin/$1.test" -test.v -test.timeout 60m -test.run "^($(IFS='|' && echo "${*:2}"))\$" | tee "$log"
	for name in "${@:2}"; do
		grep -q "^--- PASS: $name " "$log" || die "$name did not run"
	done
}

# They could move the benchmark off the GPU.
unset "${!LLAMA_ARG_@}"

bin/simmer --version | tee "$results/version.txt"
grep '^device ' "$results/version.txt" | grep -qvE '^device (CPU|BLAS):' || die "the engine sees no GPU"
if grep -qiE 'llvmpipe|lavapipe|swiftshader' "$results/version.txt" && [[ ${SOFTWARE_GPU:-} != 1 ]]; then
	die "a device is a CPU that emulates a GPU: hide it, or set SOFTWARE_GPU=1 to test on it"
fi

passes llama TestTheWeightsAndThePoolAreOnAGPU
passes llama TestForkAtTheTipLeavesBothSequencesRight TestForkAndTruncateBehindTheTip TestAWindowResumesWhileItsCellsLast \
	TestExportedBlocksImportInPart TestMovedChunksKeepTheirRelativePositions
passes slots TestRandomHistoriesEqualColdRuns TestRandomHistoriesNoticeAMissingRestore
files=(--json "$results/bench.json")
# Other workloads than the default ones may have nothing to chart.
[[ " $*" == *" --workloads"* ]] || files+=(--chart "$results/bench.svg")
bin/simmer bench "${model:-testdata/models/trained.gguf}" -ngl all "${files[@]}" "$@"
echo "test-gpu: passed; the results are in $PWD/$results"
