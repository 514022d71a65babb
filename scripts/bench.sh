#!/usr/bin/env bash
# Measures bin/simmer beside the engine's llama-server, or alone if it came without one, at sizes that suit two cores.
# Usage: scripts/engine.sh scripts/bench.sh FOLDER [flags of simmer bench]
set -euo pipefail

out=${1:?give a folder for the results}
shift
flags=("$@")
root=$(dirname "$0")/..
mkdir -p "$out"

peer=() drafting_peer=()
if [[ -n ${SIMMER_REFERENCE_SERVER:-} ]]; then
	peer=("$SIMMER_REFERENCE_SERVER")
	drafting_peer=("$SIMMER_REFERENCE_SERVER --spec-type ngram-simple")
fi

status=0
# measure NAME MODEL ARGUMENTS...
measure() {
	local name=$1 model=$2
	shift 2
	# The table of an interrupted workload is still to come when Ctrl-C reaches tee.
	"$root/bin/simmer" bench "$root/testdata/models/$model.gguf" "$@" --json "$out/$name.json" ${flags[@]+"${flags[@]}"} |
		tee -i "$out/$name.txt" || status=1
}
trap 'exit 130' INT

measure rewrite trained ${peer[@]+"${peer[@]}" "${drafting_peer[@]}"} 'simmer --spec-type none' --workloads rewrite
measure hybrid hybrid ${peer[@]+"${peer[@]}"} -c 16384 --workloads edits:2
measure dense trained ${peer[@]+"${peer[@]}"} --workloads prefill,decode:0.5,streams:0.4,agents:0.6,edits:0.4,idle:0.4,restart
exit "$status"
