#!/bin/sh
# Teaches each part of a directory of recorded views from five photos, then identifies one.
# usage: identify_parts.sh VIEWS MEMORY [more options for `bio-vision asm3d search`]
set -eu
views=${1:?expected a directory of PART/eELEVATION_aAZIMUTH.jpg}
memory=${2:?expected a directory for the memory}
shift 2

for part in "$views"/*/; do
    bio-vision teach "$(basename "$part")" "$part"e90_a000.jpg "$part"e22_*.jpg --memory "$memory"
done
bio-vision asm3d search --views "$views" --memory "$memory" --output search.png "$@"
