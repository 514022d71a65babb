#!/usr/bin/env bash
# Collect in DIR the licences of all that an installation holds. The names of its libraries come on stdin.
#
#     engine.sh licenses.sh DIR
set -euo pipefail
shopt -s nullglob
out=$1
libraries=$(sed 's|.*|/&"|')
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
[[ ! -d $ENGINE_PREFIX/share/licenses/llama.cpp ]] || keep llama.cpp "$ENGINE_PREFIX/share/licenses/llama.cpp/."

field() { sed -n "s/^ *\"$1\": \"\(.*\)\",\{0,1\}\$/\1/p" "$record" | tail -n 1; }

# A conda package keeps its licence in the package cache, or among its files.
for record in "$ENGINE_PREFIX"/conda-meta/*.json; do
	grep -qF "$libraries" "$record" || continue
	name=$(field name)
	mkdir -p "$out/$name"
	printf '%s %s\nLicence: %s\n' "$name" "$(field version)" "$(field license)" >"$out/$name/PACKAGE"
	texts=("$(field extracted_package_dir)"/info/licenses/*)
	while read -r file; do
		texts+=("$ENGINE_PREFIX/$file")
	done < <(sed -n 's|^ *"\(share/licenses/[^"]*\)",\{0,1\}$|\1|p' "$record")
	if ((${#texts[@]})); then
		keep "$name" "${texts[@]}"
	else
		echo "licenses: the text of $name's licence is no longer in conda's package cache" >&2
	fi
done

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
