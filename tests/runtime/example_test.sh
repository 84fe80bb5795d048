#!/usr/bin/env bash
# examples/jit.c builds as C99 and as C++ with no warning, and gives the product wherever it runs.
set -euo pipefail

build=${HIER_BUILD:-$PWD/build}
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT

expect() {
  diff <(printf 'Computed %s:\n    58     64\n   139    154\n' "$1") <("$folder/jit")
}

for compiler in "cc -std=c99" "c++ -x c++"; do
  $compiler -O2 -Wall -Wextra -pedantic -Werror -Iinclude examples/jit.c -o "$folder/jit" \
    -L"$build" -Wl,-rpath,"$build" -lhierrt
  HIER_CUDA_DRIVER=/nowhere expect "in the interpreter"
done
[ "${HIER_TEST_DEVICE:-none}" = none ] || expect "on the GPU"
