#!/usr/bin/env bash
# Pack an installation in the folder NAME of an archive, compressed as its suffix says.
#
#     engine.sh archive.sh simmer|simmer-gpu-kit ARCHIVE
set -euo pipefail
umask 022
name=$1 archive=$2
cd -- "$(dirname -- "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [[ $name == simmer-gpu-kit ]]; then
	scripts/install.sh "$work/$name" ./llama ./slots
	tar -chf - Makefile scripts/{test-gpu.sh,bench.sh,bench_table.py,tiny-gguf,shaped-gguf} \
		testdata/models/{{dense,swa,hybrid}{,-wide},trained}.gguf | tar -xf - -C "$work/$name"
else
	scripts/install.sh "$work/$name"
fi

# Or root, unpacking into /usr/local, would hand its folders to the builder's user id.
owner=(--owner=0 --group=0)
[[ $(uname -s) != Darwin ]] || owner=(--uid 0 --gid 0)
mkdir -p -- "$(dirname -- "$archive")"
tar -caf "$archive" "${owner[@]}" -C "$work" "$name"
echo "Wrote $archive"
