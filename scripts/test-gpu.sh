#!/usr/bin/env bash
# Run the cold-against-warm tests and the benchmark on the GPU, from the binaries in bin.
#
#     test-gpu.sh [FLAG...]
#
# The flags go to `simmer bench`. MODEL names its model.
# Then models of real shape go through the tests and the table of bench.sh, at SCALE. SHAPES=none leaves that out, and
# SHAPES=rehearsal runs only that, on small models and without the need for a GPU.
#
# The logs and figures go to bin/gpu-results. The real shapes need Python with numpy, about 17 GB of disk and, at the
# default SCALE of 8, a card of about 24 GB. The tests' tolerance is unproven at that size.
# In the kit, SIMMER_REFERENCE_SERVER names a llama-server to compare with.
set -euo pipefail
model=${MODEL:+$(realpath "$MODEL")}
cd -- "$(dirname -- "$0")/.."
export SIMMER_TEST_ROOT=$PWD
results=bin/gpu-results
mkdir -p "$results"

die() { printf 'test-gpu: %s\n' "$*" >&2; exit 1; }

shapes=${SHAPES:-real}
[[ $shapes =~ ^(real|none|rehearsal)$ ]] || die "SHAPES must be real, none or rehearsal"

# passes PACKAGE TEST... fails unless each test ran: Go counts one that is skipped or renamed as a success.
passes() {
	local log=$results/$1${SIMMER_TEST_SHAPES:+-$SIMMER_TEST_SHAPES}.log name
	"bin/$1.test" -test.v -test.timeout 60m -test.run "^($(IFS='|' && echo "${*:2}"))\$" | tee "$log"
	for name in "${@:2}"; do
		grep -q "^--- PASS: $name " "$log" || die "$name did not run"
	done
}

# They could move the benchmark off the GPU.
unset "${!LLAMA_ARG_@}" SIMMER_TEST_SHAPES

bin/simmer --version | tee "$results/version.txt"
if [[ $shapes == rehearsal ]]; then
	export SCALE=1
	shaping=(--small)
	table_flags=(--scale 0.1 --repeats 1)
else
	export SCALE=${SCALE:-8}
	shaping=()
	table_flags=(-ngl all)
	grep '^device ' "$results/version.txt" | grep -qvE '^device (CPU|BLAS):' || die "the engine sees no GPU"
	if grep -qiE 'llvmpipe|lavapipe|swiftshader' "$results/version.txt" && [[ ${SOFTWARE_GPU:-} != 1 ]]; then
		die "a device is a CPU that emulates a GPU: hide it, or set SOFTWARE_GPU=1 to test on it"
	fi
fi
export PYTHON=${PYTHON:-python3}
[[ $shapes == none ]] || "$PYTHON" -c 'import numpy' ||
	die "the models of real shape are written by Python with numpy: install it, or set SHAPES=none"

recipes=(TestForkAtTheTipLeavesBothSequencesRight TestForkAndTruncateBehindTheTip TestAWindowResumesWhileItsCellsLast
	TestExportedBlocksImportInPart TestMovedChunksKeepTheirRelativePositions)
if [[ $shapes != rehearsal ]]; then
	recipes=(TestTheWeightsAndThePoolAreOnAGPU "${recipes[@]}")
	passes llama "${recipes[@]}"
	passes slots TestRandomHistoriesEqualColdRuns TestRandomHistoriesNoticeAMissingRestore
	files=(--json "$results/bench.json")
	# Other workloads than the default ones may have nothing to chart.
	[[ " $*" == *" --workloads"* ]] || files+=(--chart "$results/bench.svg")
	bin/simmer bench "${model:-testdata/models/trained.gguf}" -ngl all "${files[@]}" "$@"
fi

if [[ $shapes != none ]]; then
	for kind in dense swa hybrid; do
		file=testdata/models/$kind-$shapes.gguf
		if [[ ! $file -nt scripts/shaped-gguf ]]; then
			echo "test-gpu: writing $file"
			"$PYTHON" scripts/shaped-gguf "$kind" "$file.tmp" ${shaping[@]+"${shaping[@]}"}
			mv "$file.tmp" "$file"
		fi
	done
	export SIMMER_TEST_SHAPES=$shapes
	passes llama "${recipes[@]}"
	passes slots TestRandomHistoriesOnRealShapesEqualColdRuns
	MODELS="dense-$shapes swa-$shapes hybrid-$shapes" scripts/bench.sh "$results/$shapes" table "${table_flags[@]}"
fi
[[ $shapes != rehearsal ]] || echo "test-gpu: this was a rehearsal, which says nothing about a GPU"
echo "test-gpu: passed; the results are in $PWD/$results"
