#!/bin/bash
# The check of includes must find each kind of fault in a made-up tree.
set -euo pipefail
check=$(dirname "$0")/../../.ci/check_includes.py
tree=$(mktemp -d)
trap 'rm -r "$tree"' EXIT

mkdir -p "$tree"/{limiter/policy,kube,new}
echo '#include "limiter/gate/gate.h"' >"$tree/limiter/policy/turn.h"
echo '#include "kube/second.h"' >"$tree/kube/first.h"
echo '#include "kube/first.h"' >"$tree/kube/second.h"
touch "$tree/new/part.h"

if found=$("$check" "$tree" 2>&1); then
  exit 1
fi
grep 'limiter/policy may not include limiter/gate/gate.h' <<<"$found"
grep 'include each other: .*kube/first.h' <<<"$found"
grep 'new/part.h: add' <<<"$found"
