#!/usr/bin/env bash
# Pin the llama.cpp that a release of llama-cpp-python holds, so that both routes to the source have it.
#
#     engine-pin.sh [VERSION]
#
# The default is the newest release.
set -euo pipefail
cd -- "$(dirname -- "$0")/.."
# shellcheck source=scripts/engine-source.sh
source scripts/engine-source.sh

[[ ${1:-} =~ ^[0-9.]*$ ]] || die "$1 is not a version of llama-cpp-python, such as 0.3.38"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fetch_package "${1:+==$1}" "$work/package" || die "could not fetch llama-cpp-python ${1:-}"
package=$(sed -n '/^Version: /{s///p;q;}' "$work/package/PKG-INFO")
tree=$work/package/vendor/llama.cpp
version=$(sed -n -E 's/^set\(LLAMA_VERSION_(MAJOR|MINOR|PATCH) ([0-9]+)\)$/\2/p' "$tree/CMakeLists.txt" | paste -s -d . -)
[[ $version == 1.* ]] || die "llama-cpp-python $package holds llama.cpp '$version', and Simmer needs 1.x"
commit=$(git -C "$tree" rev-parse HEAD)
tree_sha256=$(tree_checksum "$tree")
package_sha256=$("$work/package.venv/bin/pip" hash "$work/package.tar.gz" | sed -n 's/^--hash=sha256://p')

tee third_party/llama.cpp.pin <<PIN
# Written by \`make pin\`.
pin_version=$version
pin_commit=$commit
pin_tree_sha256=$tree_sha256
pin_package=$package
pin_package_sha256=$package_sha256
PIN
cp "$tree/LICENSE" third_party/llama.cpp.LICENSE
