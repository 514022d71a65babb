#!/usr/bin/env bash
# The steps of Dockerfile.cpu and Dockerfile.cuda, kept here so that tests can run them without Docker.
#
#     image.sh STEP
#
# DESTDIR stands in for the image's root.
set -euo pipefail
root=${DESTDIR:-}

packages() {
	apt-get update -q
	DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends ca-certificates curl "$@"
	rm -rf /var/lib/apt/lists/*
}

# For every step, or installing would not find the engine, and would build one for all cards.
[[ ${CUDA_DOCKER_ARCH:-default} == default ]] || export CUDAARCHS=$CUDA_DOCKER_ARCH

case ${1:-} in
# The Arm variants with SME need GCC 14, which is not Ubuntu 24.04's default.
build-packages)
	packages build-essential cmake git python3-venv
	[[ $(uname -m) != aarch64 ]] || packages gcc-14 g++-14
	;;
engine)
	! command -v g++-14 >/dev/null || export CC=gcc-14 CXX=g++-14 CUDAHOSTCXX=g++-14
	LLAMA_PORTABLE=1 scripts/engine.sh
	;;
install) LLAMA_PORTABLE=1 make install PREFIX=/app ;;
runtime-packages) packages libgomp1 libstdc++6 ;;
volumes) install -d -o 10001 -g 10001 "$root/models" "$root/cache" ;;
health)
	scheme=http
	[[ -z ${LLAMA_ARG_SSL_CERT_FILE:-} ]] || scheme=https
	# The certificate is for the server's public name, not for this address.
	exec curl --fail --silent --show-error --insecure --noproxy '*' --max-time 5 \
		"$scheme://127.0.0.1:${LLAMA_ARG_PORT:-8080}${LLAMA_ARG_API_PREFIX:-}/health"
	;;
*)
	echo "image.sh: unknown step '${1:-}'" >&2
	exit 2
	;;
esac
