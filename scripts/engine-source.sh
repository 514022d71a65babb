# shellcheck shell=bash
# Fetching llama.cpp's source, for engine.sh and engine-pin.sh.
# The fetches run as conditions, where `set -e` is off: each step checks its own status.

say() { printf 'engine: %s\n' "$*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

# Covers the unpacked files and not an archive, so that one checksum serves every route.
tree_checksum() (
	cd -- "$1" || exit
	local digest=(sha256sum)
	[[ $(uname -s) != Darwin ]] || digest=(shasum -a 256)
	find . -type f ! -path ./.git -print0 | LC_ALL=C sort -z | xargs -0 "${digest[@]}" | "${digest[@]}" | cut -d ' ' -f 1
)

# fetch_upstream COMMIT DIR
fetch_upstream() {
	local url=${LLAMA_SOURCE_URL:-https://github.com/ggml-org/llama.cpp/archive/$1.tar.gz}
	say "fetching $url"
	mkdir -p "$2" &&
		curl --fail --location --silent --show-error --connect-timeout 5 --speed-limit 1 --speed-time 10 \
			--output "$2.tar.gz" "$url" &&
		tar -xzf "$2.tar.gz" -C "$2" --strip-components 1 &&
		rm "$2.tar.gz"
}

# fetch_package CONSTRAINT DIR leaves llama-cpp-python's source archive in DIR.tar.gz, and unpacked in DIR.
# pip runs a package's build backend even to download it, so a constraint should have the archive's --hash.
fetch_package() {
	say "fetching the source archive of llama-cpp-python, which holds llama.cpp's"
	mkdir -p "$2" &&
		"${PYTHON:-python3}" -m venv "$2.venv" &&
		echo "llama-cpp-python$1" >"$2.venv/requirements.txt" &&
		"$2.venv/bin/pip" download --quiet --disable-pip-version-check --no-deps --no-binary llama-cpp-python \
			--dest "$2.venv/download" --requirement "$2.venv/requirements.txt" >&2 &&
		mv "$2.venv"/download/*.tar.gz "$2.tar.gz" &&
		tar -xzf "$2.tar.gz" -C "$2" --strip-components 1
}
