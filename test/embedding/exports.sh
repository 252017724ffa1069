#!/usr/bin/env bash
# exports.sh LIBRARY...: each must export our own names, and nothing else.
set -euo pipefail
for library in "$@"; do
  names=$(nm --dynamic --defined-only --format=just-symbols "$library" | c++filt --no-params)
  grep -q '^kernsmith::Module::parse$' <<<"${names//\[abi:cxx11\]/}"
  if grep -vE '^((typeinfo|typeinfo name|vtable) for )?kernsmith(_|::)' <<<"$names"; then
    echo "$library exports the names above" >&2
    exit 1
  fi
done
