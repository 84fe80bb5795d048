#!/usr/bin/env bash
# Without the CUDA Toolkit the project builds, says what it left out, and does all that needs no GPU.
set -euo pipefail

folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT

# expect STATUS TEXT COMMAND...
expect() {
  local said status=0
  said=$("${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && $said == *"$2"* ]] && return
  echo "wanted status $1 and '$2' from ${*:3}, but got $status and: $said" >&2
  exit 1
}

unset MAKEFLAGS
expect 0 "GPU support was left out" make -s BUILD="$folder" CUDA_INCLUDE= VARIANT= CFLAGS=-O0
matmul=("$folder/hierc" examples/matmul.hd -D M=2 -D N=2 -D K=2)
expect 0 "__global__" "${matmul[@]}" --emit cuda
expect 0 "occupancy" "${matmul[@]}" --explain
expect 0 "interpreter" "${matmul[@]}" --run
expect 1 "GPU support was left out" "${matmul[@]}" --run --device gpu
expect 1 "GPU support was left out" "${matmul[@]}" --check
expect 1 "GPU support was left out" "${matmul[@]}" --emit ptx
