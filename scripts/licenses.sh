#!/usr/bin/env bash
# Collect in DIR the licences of all that an installation holds.
#
#     engine.sh licenses.sh DIR
set -euo pipefail
shopt -s nullglob
out=$1
cd -- "$(dirname -- "$0")/.."

# keep NAME FILE...
keep() {
	mkdir -p "$out/$1"
	cp -RL "${@:2}" "$out/$1"
	chmod -R u+w,a+rX "$out/$1"
}

keep simmer LICENSE
mkdir "$out/llama.cpp"
cp third_party/llama.cpp.LICENSE "$out/llama.cpp/LICENSE"
[[ ! -d $ENGINE_PREFIX/source/licenses ]] || keep llama.cpp "$ENGINE_PREFIX/source/licenses/."

{
	# Some distributions move Go's own licence out of GOROOT; its x modules have the same.
	go list -m -f 'go {{.Dir}}' golang.org/x/term
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/simmer | sort -u
} | while read -r module folder; do
	shopt -s nocaseglob
	texts=("$folder"/{LICEN[CS]E,UNLICENSE,COPYING,NOTICE,PATENTS}*)
	((${#texts[@]})) || { echo "licenses: the module $module has none" >&2; exit 1; }
	keep "$module" "${texts[@]}"
done
