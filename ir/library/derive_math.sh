#!/bin/bash
# Rewrites the derived part of math_f32.kir and math_f64.kir from math.sollya. Needs Sollya 8.
set -euo pipefail
cd "$(dirname "$0")"

for type in f32 f64; do
  written=$(sed '/^\/\/ Everything below is written by derive_math.sh/q' "math_$type.kir")
  derived=$({ echo "float_type = \"$type\";"; cat math.sollya; } | sollya --flush)
  printf '%s\n%s\n' "$written" "$derived" > "math_$type.kir"
done
