#!/bin/sh
# Installs or removes hierc, the library, and the files by which pkg-config and CMake find it.
# mk/install.mk runs it, with the folders in the environment.
#
# usage: install.sh install|uninstall BUILD SONAME VERSION
set -eu
action=$1 build=$2 soname=$3 version=$4

# A `~` that reached make unexpanded, or a relative folder, must not be written into package files.
absolute() {
  case $1 in
  "~"/*) printf '%s\n' "$HOME/${1#??}" ;;
  *) realpath -ms -- "$1" ;;
  esac
}
prefix=$(absolute "${PREFIX:-/}") bindir=$(absolute "$BINDIR") libdir=$(absolute "$LIBDIR")
includedir=$(absolute "$INCLUDEDIR") mandir=$(absolute "$MANDIR")
cmakedir=$libdir/cmake/hierrt

# usage: put MODE DESTINATION < CONTENTS
put() {
  case $action in
  install) install -D -m "$1" /dev/stdin "$DESTDIR$2" ;;
  uninstall) cat > /dev/null && rm -f "$DESTDIR$2" ;;
  esac
}

# usage: copy MODE SOURCE FOLDER
copy() {
  case $action in
  install) install -D -m "$1" "$2" "$DESTDIR$3/${2##*/}" ;;
  uninstall) rm -f "$DESTDIR$3/${2##*/}" ;;
  esac
}

escaped() { printf '%s\n' "$1" | sed 's/[\\ "#'\'']/\\&/g'; }

copy 755 "$build/hierc" "$bindir"
copy 644 include/hierrt.h "$includedir"
copy 644 docs/hierc.1 "$mandir/man1"
copy 644 editors/shell/hierc "$prefix/share/bash-completion/completions"
copy 644 "$build/libhierrt.a" "$libdir"
copy 755 "$build/$soname" "$libdir"

put 644 "$libdir/pkgconfig/hierrt.pc" << EOF
prefix=$(escaped "$prefix")
libdir=$(escaped "$libdir")
includedir=$(escaped "$includedir")

Name: hierrt
Description: Compiles array mathematics to GPU code at run time
Version: $version
Cflags: -I\${includedir}
Libs: -L\${libdir}${RPATH:+ -Wl,-rpath,$(escaped "$(absolute "$RPATH")")} -lhierrt
Libs.private: -pthread -lm -ldl
EOF

# These paths are relative to the file, so the installed tree can be moved.
put 644 "$cmakedir/hierrtConfig.cmake" << EOF
# Defines hierrt::hierrt, the shared library, and hierrt::static.
if(NOT TARGET hierrt::hierrt)
  get_filename_component(_hierrt_lib "\${CMAKE_CURRENT_LIST_DIR}/../.." REALPATH)
  get_filename_component(_hierrt_include
    "\${_hierrt_lib}/$(realpath -m --relative-to="$DESTDIR$libdir" "$DESTDIR$includedir")" ABSOLUTE)

  add_library(hierrt::hierrt SHARED IMPORTED)
  set_target_properties(hierrt::hierrt PROPERTIES
    IMPORTED_LOCATION "\${_hierrt_lib}/$soname"
    IMPORTED_SONAME "$soname"
    INTERFACE_INCLUDE_DIRECTORIES "\${_hierrt_include}")

  add_library(hierrt::static STATIC IMPORTED)
  set_target_properties(hierrt::static PROPERTIES
    IMPORTED_LOCATION "\${_hierrt_lib}/libhierrt.a"
    INTERFACE_INCLUDE_DIRECTORIES "\${_hierrt_include}"
    INTERFACE_LINK_LIBRARIES "pthread;m;dl")

  unset(_hierrt_lib)
  unset(_hierrt_include)
endif()
EOF

put 644 "$cmakedir/hierrtConfigVersion.cmake" << EOF
# What the header offers is kept, so this version serves a request for any earlier one.
set(PACKAGE_VERSION "$version")
if(PACKAGE_FIND_VERSION VERSION_LESS_EQUAL PACKAGE_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_FIND_VERSION VERSION_EQUAL PACKAGE_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
EOF

case $action in
install) ln -sf "$soname" "$DESTDIR$libdir/libhierrt.so" ;;
uninstall)
  rm -f "$DESTDIR$libdir/libhierrt.so"
  [ ! -d "$DESTDIR$cmakedir" ] || rmdir --ignore-fail-on-non-empty "$DESTDIR$cmakedir"
  ;;
esac
