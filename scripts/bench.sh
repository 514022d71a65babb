#!/usr/bin/env bash
# Measures bin/simmer beside the engine's llama-server, or alone if it came without one, at sizes that suit two cores.
# Usage, from the root of the checkout: scripts/engine.sh scripts/bench.sh FOLDER [flags of simmer bench]
set -euo pipefail

out=${1:?give a folder for the results}
shift
flags=("$@")
mkdir -p "$out"

status=0
# measure NAME MODEL ARGUMENTS...
measure() {
	local name=$1 model=$2
	shift 2
	# The table of an interrupted workload is still to come when Ctrl-C reaches tee.
	bin/simmer bench "testdata/models/$model.gguf" "$@" --json "$out/$name.json" ${flags[@]+"${flags[@]}"} |
		tee -i "$out/$name.txt" || status=1
}
trap 'exit 130' INT

peer=${SIMMER_REFERENCE_SERVER:-}
if [[ -n $peer ]]; then
	measure rewrite trained "$peer" "$peer --spec-type ngram-simple" --workloads rewrite
else
	measure rewrite trained 'simmer --spec-type none' --workloads rewrite
fi
measure hybrid hybrid-135m ${peer:+"$peer"} -c 16384 --workloads edits:0.5
measure idle trained --workloads idle:0.2 --repeats 7
measure cold trained ${peer:+"$peer"} --workloads prefill:0.45,decode:0.4 --repeats 7
measure dense trained ${peer:+"$peer"} --workloads streams:0.25,agents:0.5,edits:0.3
measure restart trained ${peer:+"$peer"} --workloads restart --repeats 2
measure session trained 'simmer --stabilize volatile' --workloads timestamp:0.006 --repeats 2 --chart "$out/session.svg"
exit "$status"
