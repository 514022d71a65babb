#!/usr/bin/env bash
# Install a tree that needs neither this checkout nor the engine's folder, and that can be moved.
#
#     engine.sh install.sh DIR [PACKAGE...]
#
# The tests of each PACKAGE are built into DIR/bin too.
set -euo pipefail
shopt -s nullglob
umask 022

die() { printf 'install: %s\n' "$*" >&2; exit 1; }

[[ -n ${1:-} ]] || die "PREFIX is empty"
# Not every shell expands the ~ in PREFIX=~/.local.
tree=${1/#\~\//$HOME/}
shift
if ! mkdir -p -- "$tree/bin" || [[ ! -w $tree/bin ]]; then
	die "cannot write to $tree: choose another PREFIX"
fi
tree=$(CDPATH='' cd -- "$tree" && pwd)
cd -- "$(dirname -- "$0")/.."
lib=$tree/lib/simmer
doc=$tree/share/doc/simmer
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Prints the path of each library that the files load, or its bare name if it is not installed.
dependencies() {
	if [[ $(uname -s) == Darwin ]]; then
		otool -L "$@" | sed -n 's/^	\(.*\) (compatibility.*/\1/p' | while read -r name; do
			echo "${name/#@rpath/$ENGINE_LIBDIR}"
		done
	else
		ldd "$@" | sed -n 's/^	.* => \(.*\) (0x.*/\1/p; s/^	\(.*\) => not found/\1/p'
	fi
}

# Copies a library of the engine and those that it needs. Names for one file stay links, or it would be loaded twice.
bundle() {
	local name=${1##*/} real needed
	[[ ! -e $lib/$name ]] || return 0
	real=$(realpath "$1")
	[[ -e $lib/${real##*/} ]] || install -m 755 "$real" "$lib"
	[[ -e $lib/$name ]] || ln -s "${real##*/}" "$lib/$name"
	dependencies "$1" | while read -r needed; do
		name=${needed##*/}
		case $name in
		libc.so* | libm.so* | libdl.so* | librt.so* | libpthread.so* | ld-*) ;; # glibc goes with the system's loader
		*) if [[ $needed -ef $ENGINE_LIBDIR/$name ]]; then bundle "$needed"; else echo "$name" >>"$work/system"; fi ;;
		esac
	done
}

bundle_engine() {
	local file
	# Backends that are modules, and rpc-server, may be in bin.
	for file in "$ENGINE_LIBDIR"/lib{llama,mtmd}.{so*,*dylib} "$ENGINE_LIBDIR"/{,ggml/}libggml*.{so,dylib} \
		"$ENGINE_PREFIX"/bin/{libggml-*.so,ggml-rpc-server}; do
		[[ ! -e $file ]] || bundle "$file"
	done
	[[ ! -e $lib/ggml-rpc-server ]] || mv "$lib/ggml-rpc-server" "$lib/rpc-server"
}

build() {
	local origin="\$ORIGIN" flags
	[[ $(uname -s) != Darwin ]] || origin=@executable_path
	flags=(-tags installed -ldflags "${COMMIT:+-X simmer/cmd/simmer/internal/about.Commit=$COMMIT} -extldflags=-Wl,-rpath,$origin/../lib/simmer")
	go build "${flags[@]}" -o "$work/bin/" ./cmd/simmer
	(($# == 0)) || go test -c -vet=off "${flags[@]}" -o "$work/bin/" "$@"
}

put() { mkdir -p "${2%/*}" && install -m 644 "$1" "$2"; }

build "$@"
rm -rf "$lib" "$doc"
mkdir -p "$lib" "$doc"
touch "$work/system"
bundle_engine
install -m 755 "$work"/bin/* "$tree/bin"

cp -R README.md CHANGELOG.md CONTRIBUTING.md LICENSE docs deploy "$doc"
scripts/licenses.sh "$doc/licenses"
put deploy/simmer.service "$tree/lib/systemd/system/simmer.service"
put deploy/completion.zsh "$tree/share/zsh/site-functions/_simmer"
put deploy/completion.fish "$tree/share/fish/vendor_completions.d/simmer.fish"
env -i "$tree/bin/simmer" --completion-bash >"$work/bash"
put "$work/bash" "$tree/share/bash-completion/completions/simmer"

env -i "$tree/bin/simmer" --version | tee "$work/version"
grep -q '^device CPU' "$work/version" || die "the installed engine has no CPU backend"
echo "Installed in $tree. It takes from the system: libc $(sort -u "$work/system" | tr '\n' ' ')"
