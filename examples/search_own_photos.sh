#!/bin/sh
# Trains a search on a directory of photos, evaluates it, and draws one search as search.png.
# usage: search_own_photos.sh DIRECTORY [more options for `bio-vision asm3d train`]
set -eu
photos=${1:?expected a directory with one subdirectory of photos for each class}
shift

# A quarter of the full schedule, which is meant for tens of thousands of images.
bio-vision asm3d train --dataset "$photos" \
    --set pretrain_updates=1000 --set search_updates=150 --set rounds=2 "$@" >&2
bio-vision asm3d evaluate --dataset "$photos"
bio-vision asm3d search --dataset "$photos" --output search.png
