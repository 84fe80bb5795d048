#!/bin/sh
# What `make demo` shows, given the build folder.
set -eu
hierc=$1/hierc program=examples/matmul.hd cuda=$1/matmul.cu

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

show cat $program
show "$hierc" $program --emit cuda -o "$cuda"
echo "The first kernel in its $(wc -l < "$cuda") lines begins:"
awk -v RS= -v ORS='\n\n' '/__global__/ {found = 1} found' "$cuda" | head -n 36
echo "  ..."
show "$hierc" $program --run -D M=3 -D K=4 -D N=5 --in A=random:0..10 --in B=random:0..10
if "$hierc" --devices > /dev/null 2>&1; then
  show "$hierc" $program --check
  show "$hierc" $program --bench -D M=4096 -D K=4096 -D N=4096
fi
