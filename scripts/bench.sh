#!/usr/bin/env bash
# Measures bin/simmer beside the engine's llama-server, or alone if it came without one, at sizes that suit two cores.
#
#     scripts/engine.sh scripts/bench.sh FOLDER [PART...] [flags of simmer bench]
#
# Run it from the root of the checkout. FOLDER gets a table and a JSON file for each part, and table.md with the main
# figures. The flags can add a target, such as an older build. Without a PART, all run. "table" stands for the first six:
#
#     history    a cold prefill of 22 messages, and the first token after an edit among them
#     warm       a warm turn's first token and decode
#     team4      turns a minute of 4 agents, and the 95th percentile of their wait
#     team16     the same for 16
#     streams    16 unrelated streams, with and without their prefill
#     restart    the first token after a restart
#     edits      the first token after an edit, and on returning to the original conversation
#     agents     sub-agents that start at once on a cold prompt
#     cold       a cold prefill, and one stream's decode
#     rewrite    writing a file again, beside llama-server with and without its n-gram drafts
#     head       a draft head that is usually right, beside no drafts and llama-server's MTP drafts
#     wronghead  a head that is never right, beside no drafts
#     idle       what idle conversations in the pool cost a stream
#     session    a session with a clock in its prompt, with and without --stabilize volatile, and its chart
#
# MODELS names the table's models in testdata/models, and SCALE, a whole number, multiplies its sizes and contexts.
# PEER_FLAGS takes the place of --kv-unified for llama-server. Try --no-kv-unified too: which is faster depends on the machine.
#
# A random-weight model writes words that are tokenized otherwise when they come back. So on such a model each reply of
# a team is prefilled again, as it is under a template that drops reasoning.
set -euo pipefail

table=(history warm team4 team16 streams restart)
others=(edits agents cold rewrite head wronghead idle session)

die() { printf 'bench: %s\n' "$*" >&2; exit 2; }

out=${1:?give a folder for the results}
shift
parts=()
while [[ $# -gt 0 && $1 != -* ]]; do
	if [[ $1 == table ]]; then
		parts+=("${table[@]}")
	elif [[ " ${table[*]} ${others[*]} " == *" $1 "* ]]; then
		parts+=("$1")
	else
		die "there is no part $1: give table, or some of ${table[*]} ${others[*]}"
	fi
	shift
done
[[ -n ${parts[*]:-} ]] || parts=("${table[@]}" "${others[@]}")
flags=("$@")
read -ra models <<<"${MODELS:-trained hybrid-135m}"
for model in "${models[@]}"; do
	[[ -f testdata/models/$model.gguf ]] || die "there is no testdata/models/$model.gguf: make testdata/models/$model.gguf writes it"
done
scale=${SCALE:-1}
[[ $scale =~ ^[1-9][0-9]*$ ]] || die "SCALE must be a whole number, 1 or more"
mkdir -p "$out"

peer=${SIMMER_REFERENCE_SERVER:-}
# Each agent has a slot, so none needs a copy in RAM. One pool lets a batch have any mix of slots.
tuned=${peer:+$peer --no-cache-idle-slots ${PEER_FLAGS:---kv-unified}}

status=0
results=()
# measure NAME MODEL ARGUMENTS...
measure() {
	local name=$1 model=$2
	shift 2
	rm -f "$out/$name.json"
	results+=("$out/$name.json")
	# The table of an interrupted workload is still to come when Ctrl-C reaches tee.
	bin/simmer bench "testdata/models/$model.gguf" "$@" --json "$out/$name.json" ${flags[@]+"${flags[@]}"} |
		tee -i "$out/$name.txt" || status=1
}

# compare WORKLOAD SLOTS TOKENS_PER_SLOT ARGUMENTS... measures the current part on each model.
compare() {
	local model
	for model in "${models[@]}"; do
		measure "$part-$model" "$model" ${tuned:+"$tuned"} --workloads "$1" --scale "$scale" -np "$2" -c $(($2 * $3 * scale)) "${@:4}"
	done
}
trap 'exit 130' INT

for part in "${parts[@]}"; do
	case $part in
	# A checkpoint at each message costs llama-server on the cold prompt, and saves it time after the edit.
	history) compare history:0.4 4 2048 ${tuned:+"$tuned --checkpoint-min-step 0"} ;;
	warm) compare team=1:0.3 4 2048 ;;
	team4) compare team=4:0.2 4 2048 ;;
	team16) compare team=16:0.15 16 1024 ;;
	streams) compare streams=16:0.15 16 1024 ;;
	restart) compare restart:0.3 4 2048 --repeats 2 ;;
	# A new slot for each request keeps the trunk, and makes the other turns slower.
	edits) compare edits:0.3 4 2048 ${peer:+"$peer --checkpoint-min-step 0 --slot-prompt-similarity 0"} ;;
	agents) measure agents trained ${peer:+"$peer"} --workloads agents:0.5 ;;
	cold) measure cold trained ${peer:+"$peer"} --workloads prefill:0.45,decode:0.4 --repeats 7 ;;
	rewrite)
		if [[ -n $peer ]]; then
			measure rewrite trained "$peer" "$peer --spec-type ngram-simple" "$peer --spec-type ngram-mod" --workloads rewrite
		else
			measure rewrite trained 'simmer --spec-type none' --workloads rewrite
		fi
		;;
	head)
		lengths=()
		for length in ${peer:+1 3}; do
			lengths+=("$tuned --spec-type draft-mtp --spec-draft-n-max $length")
		done
		measure head mtp-middle 'simmer --spec-type none' ${lengths[@]+"${lengths[@]}"} --workloads greedy=1,greedy=4:0.5 -np 4 -c 4096
		;;
	wronghead) measure wronghead mtp-middle-wrong 'simmer --spec-type none' --workloads greedy=1 -np 4 -c 4096 --repeats 7 ;;
	idle) measure idle trained --workloads idle:0.2 --repeats 7 ;;
	session) measure session trained 'simmer --stabilize volatile' --workloads timestamp:0.006 --repeats 2 --chart "$out/session.svg" ;;
	esac
done
echo
"${PYTHON:-python3}" scripts/bench_table.py "${results[@]}" | tee "$out/table.md"
exit "$status"
