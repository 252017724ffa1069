#!/usr/bin/env bash
# Usage: check.sh [--quick] [REPORT]
# Checks kernsmith on the first GPU, in under 10 minutes, and writes one report (report.md by default). The exit status
# is 1 if a step failed. --quick does a little of each step, to try the pack itself.
set -uo pipefail

quick=
if [[ ${1:-} == --quick ]]; then
  quick=1
  shift
fi
report=$(realpath "${1:-report.md}")
cd "$(dirname "${BASH_SOURCE[0]}")" || exit
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PATH=$PWD/bin:$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
export LD_LIBRARY_PATH=$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export KERNSMITH_CACHE_DIR=$scratch/cache scratch quick
readonly skipped=77

machine() {
  ! command -v nvidia-smi >/dev/null || nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv
  ! command -v nvcc >/dev/null || nvcc --version | grep release
  kernsmith --version && kernsmith devices --verbose | sed -n '/^cuda/,$p' | grep -A 30 '^cuda:0'
}

benchmarks() { KERNSMITH_TUNING_MODE=$([[ -n $quick ]] && echo off || echo on) kernsmith-gpu-bench suite ${quick:+--small}; }

operations() { OPS_TEST_DEVICE=cuda KERNSMITH_TUNING_MODE=off ops_test ${quick:+compaction}; }

operation_benchmarks() { kernsmith-ops-bench --device cuda --rounds 3; }

test_files() {
  if [[ -n $quick ]]; then echo files/language/warps.kir; else find files -name '*.kir' | sort; fi
}

# Runs the command once for each test file, side by side, and adds up the counts.
for_each_file() {
  test_files | xargs -P "$(nproc)" -n 1 "$@" 2>&1 |
    awk '/^[0-9]+ passed, [0-9]+ failed/ { passed += $1; failed += $3; next }
         !/^=+ (COMPUTE-SANITIZER$|.*SUMMARY: 0 )/ { print }
         END { print passed + 0 " passed, " failed + 0 " failed"; exit passed == 0 }'
}

file_tests() { for_each_file kernsmith test --device cuda --via "$1"; }

random_kernels() {
  local workers count=1000000
  workers=$(nproc)
  [[ -z $quick ]] || workers=1 count=2
  seq 1 1000000 $((workers * 1000000)) | xargs -P "$workers" -n 1 kernsmith-random --device cuda@nvrtc --device cuda@llvm \
    --count "$count" --seconds "${RANDOM_SECONDS:-45}" --shrink-seconds 10 --failures 1 --first
}

# Each kind of file that can be linked, through the driver's own linker.
linking() {
  need nvcc || return
  local arch kind via kinds=(ptx cubin fatbin dc lib)
  arch=$(kernsmith devices --verbose | grep -o -m 1 'sm_[0-9]*')
  ! is_stand_in || kinds=(ptx)
  for kind in "${kinds[@]}"; do
    nvcc "-$kind" -rdc=true "-arch=$arch" linking/runtime.cu -o "$scratch/runtime.$kind" || return
    for via in nvrtc llvm; do
      echo -n "$kind by $via: "
      kernsmith test linking/calls.kir --device cuda --via "$via" --link "$scratch/runtime.$kind" || return
    done
  done
}

sanitizer() {
  need compute-sanitizer || return
  for_each_file compute-sanitizer --tool "$1" --error-exitcode 1 kernsmith test --device cuda --via "$2"
}

# A planted fault shows that the sanitizer is watching, and that it can name the kernel's own line.
line_info() {
  need compute-sanitizer || return
  printf 'kernel poke(x: out i32[4], at: i32) block(1) grid(1) unchecked {\n  x[at] = 1;\n}\n' >"$scratch/poke.kir"
  for via in nvrtc llvm; do
    compute-sanitizer kernsmith run "$scratch/poke.kir" --device cuda --via "$via" --lineinfo at=100000000 >"$scratch/poke" 2>&1
    grep 'in .*poke.kir:2' "$scratch/poke" && grep sticky "$scratch/poke" && continue
    cat "$scratch/poke"
    return 1
  done
}

is_stand_in() { [[ $(kernsmith devices) == *'not a GPU'* ]]; }

need() {
  if [[ $1 == compute-sanitizer ]] && is_stand_in; then
    echo "compute-sanitizer needs a GPU"
  elif ! command -v "$1" >/dev/null; then
    echo "$1 is not on PATH"
  else
    return 0
  fi
  return 77
}

# step SECONDS FUNCTION [ARGUMENT...]. The limits add up to less than 10 minutes. A quick run may be of a slow build on
# a busy machine, so there they only end a hang.
step() {
  local start=$SECONDS outcome limit=$1
  [[ -z $quick ]] || limit=600
  timeout --kill-after 2 "$limit" bash -o pipefail -c '"$@"' step "${@:2}" >"$scratch/output" 2>&1
  case $? in
    0) outcome=passed ;;
    "$skipped") outcome=skipped ;;
    124 | 137) outcome='FAILED: out of time' ;;
    *) outcome=FAILED ;;
  esac
  echo "| ${*:2} | $outcome | $((SECONDS - start)) |" | tee -a "$scratch/summary"
  {
    printf '\n## %s\n\n```\n' "${*:2}"
    head -c 200000 "$scratch/output"
    printf '```\n'
  } >>"$scratch/details"
}

export -f operations operation_benchmarks
export -f machine benchmarks test_files for_each_file file_tests random_kernels linking sanitizer line_info is_stand_in need
step 10 machine
if ! grep -q FAILED "$scratch/summary"; then
  step 70 benchmarks
  step 45 operations
  [[ -n $quick ]] || step 50 operation_benchmarks
  step 45 file_tests nvrtc
  step 45 file_tests llvm
  step 80 random_kernels
  step 40 linking
  step 20 line_info
  step 50 sanitizer memcheck nvrtc
  step 50 sanitizer memcheck llvm
  step 50 sanitizer racecheck llvm
fi

{
  if is_stand_in; then echo '# Check of kernsmith on the stand-in driver, which is not a GPU'; else echo '# GPU check of kernsmith'; fi
  printf '\n| Step | Outcome | Seconds |\n|---|---|---|\n'
  cat "$scratch/summary" "$scratch/details"
} >"$report"
echo "The report is $report"
! grep -q FAILED "$scratch/summary"
