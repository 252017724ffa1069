#!/usr/bin/env bash
# exports.sh LIBRARY...: each must export our own names, and nothing else.
set -euo pipefail
for library in "$@"; do
  names=$(nm --dynamic --defined-only --format=just-symbols "$library" | c++filt --no-params)
  grep -q '^kernsmith::Module::parse$' <<<"${names//\[abi:cxx11\]/}"
  # Older versions of c++filt leave the name of a constrained template as it is.
  if grep -vE '^((typeinfo|typeinfo name|vtable) for )?kernsmith(_|::)|^_ZNK?9kernsmith' <<<"$names"; then
    echo "$library exports the names above" >&2
    exit 1
  fi
done
