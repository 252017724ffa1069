#!/usr/bin/env bash
# Usage: pack.sh BUILD FOLDER
# Puts the programs, the tests and check.sh in FOLDER, for a machine that has only a GPU, its driver and the toolkit.
set -euo pipefail

build=$1
pack=$2
repository=$(dirname "${BASH_SOURCE[0]}")/../..

mkdir -p "$pack"/{bin,lib,files}
for program in kernsmith kernsmith-random kernsmith-gpu-bench kernsmith-ops-bench; do
  strip -o "$pack/bin/$program" "$build/bin/$program"
done
strip -o "$pack/bin/ops_test" "$build/test/bin/ops_test"
# Every system has the C and C++ libraries, and they must be its own.
ldd "$pack"/bin/* | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so/ { print $3 }' | sort -u |
  xargs -r cp -L -t "$pack/lib"

cp -r "$repository"/test/files/{language,nvidia} "$build/test/files/edge_cases" "$pack/files"
cp -r "$repository/tools/bench/suite" "$repository/test/cuda/linking" "$repository/tools/gpu_check/check.sh" "$pack"
