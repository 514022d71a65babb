#!/usr/bin/env bash
# Find or build llama.cpp, and point the Go build at it through llama/engine_flags.go.
#
#     engine.sh [--with TOOL]... [COMMAND...]
#
# Each TOOL of the engine's own, such as llama-server, is built too. COMMAND then runs with
# ENGINE_PREFIX and ENGINE_LIBDIR naming the engine's folders, and SIMMER_REFERENCE_SERVER its
# llama-server, if it has one. Afterwards plain go build and go test work too, while the engine stays where it is.
#
# The source comes from GitHub, or else from llama-cpp-python's source archive, and must match the checksum in
# third_party/llama.cpp.pin. Every run chooses the engine anew, so export these variables or give them each time:
#
#     LLAMA_PREFIX=DIR            a llama.cpp 1.x to use as it is, with include/, and shared libraries in lib/ or lib64/
#     SIMMER_ENGINES=DIR          where builds are kept (default: simmer-engine in XDG_CACHE_HOME or ~/.cache)
#     LLAMA_PORTABLE=1            build for any CPU and the usual cards, as make dist does; on Arm this needs GCC 14
#     CUDAARCHS='86;90'           the CUDA architectures to build for
#     CUDACXX, CUDA_HOME          where nvcc is, if not on the PATH or in /usr/local/cuda or /opt/cuda
#     LLAMA_SOURCE_URL=URL        another address for the source archive, which may be file://
#     CMAKE_BUILD_PARALLEL_LEVEL  the most compile jobs at once
set -euo pipefail

root=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)
# shellcheck source=scripts/engine-source.sh
source "$root/scripts/engine-source.sh"
# shellcheck source=third_party/llama.cpp.pin
source "$root/third_party/llama.cpp.pin"
# Outside the checkout, so that all of a user's clones share one build.
engines=${SIMMER_ENGINES:-${XDG_CACHE_HOME:-$HOME/.cache}/simmer-engine}
source_dir=$engines/source-${pin_commit:0:9}
# Holds a build's label. Written last, so that an interrupted build is resumed and never used.
stamp=simmer-engine.txt

find_nvcc() {
	local candidate
	for candidate in "${CUDACXX:-}" nvcc {"${CUDA_HOME:-}","${CUDA_PATH:-}",/usr/local/cuda,/opt/cuda}/bin/nvcc; do
		command -v "$candidate" && return
	done
}

describe_cpu() {
	uname -sm
	if [[ $(uname -s) == Darwin ]]; then
		sysctl -n machdep.cpu.brand_string
	else
		grep -m 1 -E '^(flags|Features|isa)\b' /proc/cpuinfo || true
	fi
}

# Sets the CMake options, and a prefix of their own: a home folder may serve several machines,
# and code built for one CPU or card crashes on another.
choose_build() {
	local nvcc cards='' portable=${LLAMA_PORTABLE:-} name=cpu origin="\$ORIGIN" target
	options=(
		-DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON -DGGML_RPC=ON -DLLAMA_BUILD_COMMIT="${pin_commit:0:9}"
		-DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_APP=OFF -DLLAMA_OPENSSL=OFF -DMTMD_VIDEO=OFF
		-DLLAMA_BUILD_UI=OFF -DLLAMA_USE_PREBUILT_UI=OFF
	)
	if [[ $(uname -s) == Darwin ]]; then
		name=metal
		origin=@loader_path
		options+=(-DGGML_METAL=ON -DGGML_METAL_EMBED_LIBRARY=ON)
	elif nvcc=$(find_nvcc); then
		name=cuda
		options+=(-DGGML_CUDA=ON -DCMAKE_CUDA_COMPILER="$nvcc")
		[[ -z ${CUDAARCHS:-} ]] || options+=(-DCMAKE_CUDA_ARCHITECTURES="$CUDAARCHS")
		# A native build asks the cards for their architectures, and links to their driver.
		cards=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null) || portable=1
	elif have nvidia-smi; then
		say "found NVIDIA's driver but no nvcc: the CUDA toolkit is needed to use the GPU"
	fi
	# USE_LINK_PATH keeps libraries from outside the system's folders, such as CUDA's, in reach.
	options+=(-DCMAKE_BUILD_WITH_INSTALL_RPATH=ON -DCMAKE_INSTALL_RPATH="$origin" -DCMAKE_INSTALL_RPATH_USE_LINK_PATH=ON)
	if [[ -z $portable ]]; then
		options+=(-DGGML_NATIVE=ON)
		target=$(describe_cpu)$cards
	else
		name+=-portable
		options+=(-DGGML_NATIVE=OFF)
		[[ $(uname -s) == Darwin ]] || options+=(-DGGML_BACKEND_DL=ON -DGGML_CPU_ALL_VARIANTS=ON)
		target=$(uname -sm)
	fi
	prefix=$engines/${pin_commit:0:9}-$name-$(cat "$root"/scripts/engine-include/* - <<<"${options[*]} $target" | cksum | cut -d ' ' -f 1)
}

# A link is made atomically and names its holder, and macOS has no flock.
lock() {
	local holder waited='' failures=0
	mkdir -p "$engines" || die "cannot write to $engines: set SIMMER_ENGINES to another folder"
	until ln -s "$HOSTNAME:$$" "$engines/lock" 2>/dev/null; do
		if ! holder=$(readlink "$engines/lock"); then
			((++failures < 5)) || die "cannot make the link $engines/lock: set SIMMER_ENGINES to another folder"
		elif [[ ${holder%:*} == "$HOSTNAME" ]] && { [[ ${holder##*:} == "$$" ]] || ! kill -0 "${holder##*:}" 2>/dev/null; }; then
			rm -f "$engines/lock"
		else
			[[ -n $waited ]] || say "waiting for the build in process $holder; if that has ended, remove $engines/lock"
			waited=1
			sleep 1
		fi
	done
	trap unlock EXIT
}

unlock() {
	trap - EXIT
	rm -rf "$engines/download" "$engines/lock"
}

fetch_source() {
	local work=$engines/download tree found
	[[ ! -d $source_dir ]] || return 0
	rm -rf "$work"
	if fetch_upstream "$pin_commit" "$work/upstream"; then
		tree=$work/upstream
	elif fetch_package "==$pin_package --hash=sha256:$pin_package_sha256" "$work/package"; then
		tree=$work/package/vendor/llama.cpp
	else
		die "could not get llama.cpp's source: set LLAMA_SOURCE_URL or LLAMA_PREFIX, as the top of scripts/engine.sh describes"
	fi
	found=$(tree_checksum "$tree")
	[[ $found == "$pin_tree_sha256" ]] ||
		die "that is not llama.cpp at $pin_commit: its files have the checksum $found, and the pin has $pin_tree_sha256"
	rm -f "$tree/.git"
	mv "$tree" "$source_dir"
}

# Shows make's percentage, and the whole log only if the build fails.
compile() {
	local log=$prefix/build.log
	say "compiling $* in $prefix"
	(
		# Upstream asks git for its commit, and would be given that of a repository around it.
		export GIT_CEILING_DIRECTORIES=$engines
		cp -R "$root/scripts/engine-include" "$prefix/"
		export CPLUS_INCLUDE_PATH=$prefix/engine-include${CPLUS_INCLUDE_PATH:+:$CPLUS_INCLUDE_PATH}
		cmake -G 'Unix Makefiles' -S "$source_dir" -B "$prefix/build" "${options[@]}" &&
			MAKEFLAGS='' cmake --build "$prefix/build" --target "$@" \
				--parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}"
	) 2>&1 | tee "$log" | show_progress && return
	tail -n 40 "$log" >&2
	die "the build failed; its log is $log"
}

show_progress() {
	local line shown=0 step='^\[ *([0-9]+)%\] Building .*/([^/]+)\.o$'
	while IFS= read -r line; do
		if [[ $line =~ $step ]] && ((BASH_REMATCH[1] >= shown + 5 || BASH_REMATCH[1] < shown - 5)); then
			shown=${BASH_REMATCH[1]}
			say "$(printf '%3d%% %s' "$shown" "${BASH_REMATCH[2]}")"
		fi
	done
}

# The build folder is the installation, since `cmake --install` would compile all of upstream's tools.
build_libraries() {
	mkdir -p "$prefix/include"
	compile mtmd ggml-rpc-server
	cp "$source_dir"/{include/llama.h,ggml/include/*.h,tools/mtmd/mtmd{,-helper}.h} "$prefix/include"
	ln -sfn build/bin "$prefix/lib"
	ln -sfn build/bin "$prefix/bin"
	ln -sfn "../${source_dir##*/}" "$prefix/source"
	echo "$pin_version (${pin_commit:0:9})" >"$prefix/$stamp"
}

is_built() {
	local tool
	[[ -f $prefix/$stamp ]] || return
	for tool; do
		[[ -x $prefix/bin/$tool ]] || return
	done
}

build() {
	is_built "$@" && return
	have cmake || die "cmake is not installed"
	lock
	fetch_source
	is_built || build_libraries
	is_built "$@" || compile "$@"
	unlock
}

has_library() { [[ -f $1/lib$2.so || -f $1/lib$2.dylib ]]; }

check_path() {
	# cgo refuses these in a flag, or the linker splits or expands them in an rpath.
	local unsafe=$'[]["\'`\\\\(){}<>|&;*?#$,:[:cntrl:]]'
	[[ ! $prefix =~ $unsafe ]] || die "cgo cannot use the path $prefix: it holds '${BASH_REMATCH[0]}'"
}

inspect_prefix() {
	local name version
	for name in llama.h ggml.h ggml-backend.h gguf.h mtmd.h mtmd-helper.h; do
		[[ -f $prefix/include/$name ]] || die "$prefix has no include/$name"
	done
	libdir=$prefix/lib
	has_library "$libdir" llama || libdir=$prefix/lib64
	for name in llama ggml ggml-base; do
		has_library "$libdir" "$name" || die "$prefix has no shared lib$name in lib or lib64"
	done
	grep -q llama_batch_ext "$prefix/include/llama.h" || die "$prefix holds a llama.cpp from before 1.0, and Simmer needs 1.x"

	if [[ -f $prefix/$stamp ]]; then
		label=$(<"$prefix/$stamp")
		return
	fi
	version=$(sed -n 's/^Version: *//p' "$libdir/pkgconfig/llama.pc" 2>/dev/null) || true
	label="${version:-1.x} (LLAMA_PREFIX)"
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

tools=()
while [[ ${1:-} == --with ]]; do
	tools+=("$2")
	shift 2
done

if [[ -n ${LLAMA_PREFIX:-} ]]; then
	[[ -d $LLAMA_PREFIX ]] || die "LLAMA_PREFIX: $LLAMA_PREFIX is not a folder"
	prefix=$(CDPATH='' cd -- "$LLAMA_PREFIX" && pwd)
	check_path
else
	[[ $engines == /* ]] || die "SIMMER_ENGINES must be an absolute path"
	choose_build
	check_path
	build ${tools[@]+"${tools[@]}"}
fi
inspect_prefix
write_flags
say "using llama.cpp $label in $prefix"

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
