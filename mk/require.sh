#!/bin/sh
# Installs what the named jobs need and this machine lacks: `sh mk/require.sh build test lint`.
# It says what it will install first. If it may not, it prints the line to run and fails.
# System packages come from apt, and Python's go into build/venv.
set -eu

PATH=$PWD/build/venv/bin:$PATH
packages= modules=
has() { command -v "$1" > /dev/null; }
command_from() { has "$1" || packages="$packages $2"; }
header_from() {
  echo "#include <$1>" | ${CC:-cc} -M -xc - > /dev/null 2>&1 || packages="$packages $2"
}
module_from() {
  python3 -c "import importlib.util as u; exit(not u.find_spec('$1'))" 2> /dev/null ||
    modules="$modules $2"
}
# Other releases of LLVM format differently, so 14 is used wherever apt has it.
llvm_tool() { has "$1-14" || has "$1" || packages="$packages $1-14"; }

# MPI is large, so `test` goes without it. The linters need it, since they read every example.
mpi() {
  command_from pkg-config pkg-config
  pkg-config --exists mpi-c 2> /dev/null || packages="$packages libopenmpi-dev"
}

for job; do
  case $job in
  build)
    ${CC:-cc} --version > /dev/null 2>&1 || packages="$packages gcc"
    header_from stdio.h libc6-dev
    header_from xxhash.h libxxhash-dev
    ;;
  grammar)
    command_from re2c re2c
    command_from bison bison
    ;;
  test)
    header_from cmocka.h libcmocka-dev
    header_from cjson/cJSON.h libcjson-dev
    command_from g++ g++
    command_from pkg-config pkg-config
    command_from cmake cmake
    command_from ccache ccache
    command_from python3 python3
    module_from numpy numpy
    module_from ml_dtypes ml_dtypes
    module_from pip pip
    command_from python3-config python3-dev
    ;;
  lint)
    header_from cmocka.h libcmocka-dev
    header_from cjson/cJSON.h libcjson-dev
    mpi
    llvm_tool clang-format
    llvm_tool clang-tidy
    command_from python3 python3
    module_from numpy numpy
    command_from python3-config python3-dev
    module_from ruff ruff==0.17.8
    module_from mypy mypy==2.5.0
    ;;
  frameworks)
    # What only some tests need. PyTorch's wheel brings CUDA's libraries, which makes this 5 GB.
    mpi
    command_from mpirun openmpi-bin
    command_from git git
    command_from python3 python3
    module_from torch torch==2.11.0
    module_from jax jax==0.10.2
    ;;
  coverage) module_from gcovr gcovr ;;
  esac
done
[ -z "$modules" ] || python3 -c 'import ensurepip' 2> /dev/null || packages="$packages python3-venv"

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif has sudo && { [ -t 0 ] || sudo -n true 2> /dev/null; }; then
    sudo "$@"
  else
    return 1
  fi
}

install_packages() {
  has apt-get && as_root apt-get update -qq || return 1
  apt-cache show clang-format-14 > /dev/null 2>&1 || packages=$(echo $packages | sed 's/-14//g')
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends $packages > /dev/null
}

if [ -n "$packages" ]; then
  packages=$(printf '%s\n' $packages | sort -u | xargs)
  echo "Installing with apt-get: $packages"
  if ! install_packages; then
    echo "They could not be installed from here. Run this, or your system's equivalent:" >&2
    echo "  sudo apt-get update && sudo apt-get install $packages" >&2
    exit 1
  fi
fi

if [ -n "$modules" ]; then
  modules=$(printf '%s\n' $modules | sort -u | xargs)
  echo "Installing into build/venv: $modules"
  [ -x build/venv/bin/pip ] || python3 -m venv --system-site-packages build/venv
  if ! build/venv/bin/pip install --quiet --disable-pip-version-check --no-compile $modules; then
    echo "They could not be installed from here. Run: build/venv/bin/pip install $modules" >&2
    exit 1
  fi
fi
