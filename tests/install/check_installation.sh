#!/usr/bin/env bash
# Installs a build, moves the installation, and uses it as docs/runtime.md says.
set -euo pipefail
examples=$1/docs/examples
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "$*" >&2
  exit 1
}

expect_result() { [[ $("$@") == "12 24 36" ]] || fail "wrong output from $*"; }

cmake --install "$2" --prefix "$scratch/first" --strip >/dev/null
prefix=$scratch/moved
mv "$scratch/first" "$prefix"
library=$(find "$prefix" -name 'libtilewright.so.*' -type f)
libdir=$(dirname "$library")

size=$(stat -c %s "$library")
((size < 300000)) || fail "the runtime has $size bytes"
! nm -D --defined-only "$library" | grep -v -e ' tw_' -e ' TILEWRIGHT_' || fail "the runtime exports more than tw_"
! readelf -d "$library" | grep NEEDED | grep -Ev '\[(lib(sqlite3|stdc\+\+|gcc_s|c|m|dl|pthread)\.so|ld-linux)' ||
  fail "the runtime needs more than SQLite"
! ldd "$prefix/bin/tilewright" | grep -F '=>' | grep -vF "$prefix" |
  grep -Ev 'lib(sqlite3|z|zstd|stdc\+\+|gcc_s|c|m|dl|rt|pthread)\.so' || fail "the command lacks one of its libraries"

cmake -S "$examples" -B "$scratch/built examples" -G Ninja -DCMAKE_PREFIX_PATH="$prefix" \
  -DCMAKE_{C,CXX}_FLAGS="-Wall -Wextra -Werror"
cmake --build "$scratch/built examples"
cd "$scratch/built examples"
expect_result ./from_file axpy.db

export PKG_CONFIG_PATH=$libdir/pkgconfig
read -ra shared_flags < <(pkg-config --cflags --libs tilewright)
cc -std=c99 -pedantic -Werror "$examples/from_file.c" "${shared_flags[@]}" -o by_pkg_config
LD_LIBRARY_PATH=$libdir expect_result ./by_pkg_config axpy.db

rm "$libdir"/libtilewright.so*
read -ra static_flags < <(pkg-config --static --cflags --libs tilewright)
cc "$examples/from_file.c" "${static_flags[@]}" -o static
expect_result ./static axpy.db

rm -r axpy.db "$prefix"
expect_result ./embedded
