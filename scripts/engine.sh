#!/usr/bin/env bash
# Find or install llama.cpp, and point the Go build at it through llama/engine_flags.go.
#
#     engine.sh [COMMAND...]
#
# COMMAND then runs with ENGINE_PREFIX and ENGINE_LIBDIR naming that engine's folders, and
# SIMMER_REFERENCE_SERVER its llama-server, if it has one.
# docs/building.md describes the routes.
set -euo pipefail

root=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)
pin=$(<"$root/third_party/llama.cpp.version")
source_url=${LLAMA_SOURCE_URL:-https://github.com/ggml-org/llama.cpp/archive/refs/tags/b$pin.tar.gz}
conda_prefix=$root/third_party/conda-b$pin
# Holds an installation's label. Written last, so that an interrupted one is never reused.
stamp=simmer-engine.txt

say() { printf 'engine: %s\n' "$*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

needs() {
	local tool
	for tool; do
		have "$tool" || { say "$tool is not installed"; return 1; }
	done
}

find_nvcc() {
	local candidate
	for candidate in "${CUDACXX:-}" nvcc {"${CUDA_HOME:-}","${CUDA_PATH:-}",/usr/local/cuda,/opt/cuda}/bin/nvcc; do
		command -v "$candidate" && return
	done
}

# Sets source_prefix, and the CMake options that depend on the machine.
choose_backends() {
	local nvcc portable=${LLAMA_PORTABLE:-} name=source
	backend_options=(-DGGML_RPC=ON)
	if [[ $(uname -s) == Darwin ]]; then
		backend_options+=(-DGGML_METAL=ON -DGGML_METAL_EMBED_LIBRARY=ON)
	elif nvcc=$(find_nvcc); then
		name+=-cuda
		backend_options+=(-DGGML_CUDA=ON -DCMAKE_CUDA_COMPILER="$nvcc")
		[[ -z ${CUDAARCHS:-} ]] || backend_options+=(-DCMAKE_CUDA_ARCHITECTURES="$CUDAARCHS")
		# A native build asks the cards for their architectures, and links to their driver.
		nvidia-smi -L >/dev/null 2>&1 || portable=1
	elif have nvidia-smi; then
		say "found NVIDIA's driver but no nvcc: a build from source needs the CUDA toolkit to use the GPU"
	fi
	source_prefix=$root/third_party/$name${portable:+-portable}-b$pin
	if [[ -z $portable ]]; then
		backend_options+=(-DGGML_NATIVE=ON)
	elif [[ $(uname -s) == Darwin ]]; then
		backend_options+=(-DGGML_NATIVE=OFF)
	else
		backend_options+=(-DGGML_NATIVE=OFF -DGGML_BACKEND_DL=ON -DGGML_CPU_ALL_VARIANTS=ON -DGGML_BACKEND_DIR="$source_prefix/lib")
	fi
}

# The routes run as conditions, where `set -e` is off: each step checks its own status.
install_source() {
	say "trying upstream's source at b$pin"
	needs curl tar cmake || return
	local work=$source_prefix-build origin="\$ORIGIN"
	local options=(
		-DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$source_prefix" -DCMAKE_INSTALL_LIBDIR=lib
		-DBUILD_SHARED_LIBS=ON -DLLAMA_BUILD_NUMBER="$pin" "${backend_options[@]}"
		-DLLAMA_BUILD_TOOLS=ON -DLLAMA_BUILD_SERVER=ON
		-DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_OPENSSL=OFF
		# The web UI needs npm or a download. Near the pin, its old option names override the new.
		-DLLAMA_BUILD_UI=OFF -DLLAMA_USE_PREBUILT_UI=OFF
		-DLLAMA_BUILD_WEBUI=OFF -DLLAMA_USE_PREBUILT_WEBUI=OFF
	)
	[[ $(uname -s) != Darwin ]] || origin=@loader_path
	# USE_LINK_PATH keeps libraries from outside the system's folders, such as CUDA's, in reach.
	options+=(-DCMAKE_INSTALL_RPATH="$origin;$origin/../lib" -DCMAKE_INSTALL_RPATH_USE_LINK_PATH=ON)

	rm -rf "$work" "$source_prefix"
	mkdir -p "$work/src" || return
	if ! curl --fail --location --silent --show-error --connect-timeout 5 --speed-limit 1 --speed-time 10 \
		--output "$work/source.tar.gz" "$source_url"; then
		rm -rf "$work"
		return 1
	fi
	tar -xzf "$work/source.tar.gz" -C "$work/src" --strip-components 1 || return
	(
		# Upstream asks git for its commit, and would otherwise be given Simmer's.
		export GIT_CEILING_DIRECTORIES=$work
		cmake -S "$work/src" -B "$work/build" "${options[@]}" &&
			cmake --build "$work/build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}" &&
			cmake --install "$work/build"
	) >&2 || return
	mkdir -p "$source_prefix/share/licenses/llama.cpp"
	[[ ! -d $work/src/licenses ]] || cp -R "$work/src/licenses/." "$source_prefix/share/licenses/llama.cpp" || return
	rm -rf "$work"
	echo "b$pin (source)" >"$source_prefix/$stamp"
}

install_conda() {
	say "trying conda-forge's llama.cpp=$pin"
	needs micromamba || return
	rm -rf "$conda_prefix"
	micromamba create --yes --quiet --prefix "$conda_prefix" --override-channels --channel conda-forge \
		"llama.cpp=$pin" >&2 || return
	echo "b$pin (conda-forge)" >"$conda_prefix/$stamp"
}

choose_prefix() {
	if [[ -n ${LLAMA_PREFIX:-} ]]; then
		[[ -d $LLAMA_PREFIX ]] || die "LLAMA_PREFIX: $LLAMA_PREFIX is not a folder"
		prefix=$(CDPATH='' cd -- "$LLAMA_PREFIX" && pwd)
	elif [[ -f $source_prefix/$stamp ]]; then
		prefix=$source_prefix
	elif [[ -f $conda_prefix/$stamp ]]; then
		prefix=$conda_prefix
	elif install_source; then
		prefix=$source_prefix
	elif install_conda; then
		prefix=$conda_prefix
	else
		die "no route worked: set LLAMA_PREFIX to an installation of llama.cpp, or see docs/building.md"
	fi
}

has_library() { [[ -f $1/lib$2.so || -f $1/lib$2.dylib ]]; }

inspect_prefix() {
	# cgo refuses these in a flag, or the linker splits or expands them in an rpath.
	local unsafe=$'[]["\'`\\\\(){}<>|&;*?#$,:[:cntrl:]]' name number
	[[ ! $prefix =~ $unsafe ]] || die "cgo cannot use the path $prefix: it holds '${BASH_REMATCH[0]}'"
	for name in llama.h ggml.h ggml-backend.h gguf.h mtmd.h mtmd-helper.h; do
		[[ -f $prefix/include/$name ]] || die "$prefix has no include/$name"
	done
	libdir=$prefix/lib
	has_library "$libdir" llama || libdir=$prefix/lib64
	for name in llama ggml ggml-base; do
		has_library "$libdir" "$name" || die "$prefix has no shared lib$name in lib or lib64"
	done

	if [[ -f $prefix/$stamp ]]; then
		label=$(<"$prefix/$stamp")
		return
	fi
	# A build made outside a full git clone calls itself 0 or 1.
	number=$(sed -n 's/^set(LLAMA_BUILD_NUMBER *\([0-9]\{4,\}\))/b\1/p' \
		"$libdir/cmake/llama/llama-config.cmake" 2>/dev/null) || true
	label="${number:-unnumbered} (LLAMA_PREFIX)"
}

write_flags() {
	local out=$root/llama/engine_flags.go headers content
	# Go's build cache does not see headers outside the package, but it does see flags.
	headers=$(cat "$prefix"/include/{llama,gg,mtmd}*.h | cksum)
	content=$(
		cat <<EOF
// Code generated by scripts/engine.sh. DO NOT EDIT.

package llama

// #cgo CPPFLAGS: "-I$prefix/include" -DSIMMER_ENGINE_HEADERS=$(printf %08x "${headers%% *}")
// #cgo LDFLAGS: "-L$libdir"
// #cgo !installed LDFLAGS: "-Wl,-rpath,$libdir"
import "C"

const engineBuild = "$label"
EOF
	)
	[[ -f $out && $(<"$out") == "$content" ]] && return
	mkdir -p "$root/llama"
	printf '%s\n' "$content" >"$out.$$.tmp"
	mv "$out.$$.tmp" "$out"
}

choose_backends
choose_prefix
inspect_prefix
write_flags
say "using $label in $prefix"

if (($#)); then
	export ENGINE_PREFIX=$prefix ENGINE_LIBDIR=$libdir
	unset SIMMER_REFERENCE_SERVER
	if [[ -x $prefix/bin/llama-server ]]; then
		export SIMMER_REFERENCE_SERVER=$prefix/bin/llama-server
	else
		say "it has no llama-server, so comparisons with one are skipped"
	fi
	exec "$@"
fi
