#!/bin/sh
# Shows that scripts/check-layers, which is the first argument, can fail.
set -eu
check=$1
src=$(mktemp -d)
trap 'rm -rf "$src"' EXIT

refuses() {
  wanted=$1
  shift
  if output=$("$check" "$src" "$@" 2>&1); then
    echo "it passed, though it should have said: $wanted"
    exit 1
  fi
  echo "$output" | grep -F "$wanted" || { echo "it said: $output"; exit 1; }
}

refuses "there is no source file"

mkdir "$src/util" "$src/run" "$src/upkeep"
touch "$src/util/text.h" "$src/upkeep/gc.h" "$src/upkeep/eviction.h"
printf '#include "upkeep/eviction.h"\n#include "util/text.h"\n' > "$src/run/run.cpp"
"$check" "$src"

echo '#include "upkeep/gc.h"' >> "$src/run/run.cpp"
refuses "run/run.cpp:3: run may not use upkeep"

echo '#include "gc.h"' > "$src/upkeep/eviction.h"
refuses "upkeep/eviction.h:1: upkeep/eviction may not use upkeep"

echo '#include "../upkeep/gc.h"' > "$src/util/text.h"
refuses "util/text.h:1: util may not use upkeep"

mkdir "$src/util/inner"
touch "$src/util/inner/detail.h"
echo '#include "util/inner/detail.h"' >> "$src/run/run.cpp"
refuses "run/run.cpp:4: util/inner/detail.h is private to util"

mkdir "$src/misc"
touch "$src/misc/all.h"
refuses "misc/all.h:1: misc is not in the table"

printf 'util: run\nrun: util\n' > "$src/table"
refuses "the table has a cycle" "$src/table"
