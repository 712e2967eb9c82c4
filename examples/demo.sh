#!/usr/bin/env bash
# Mounts the sample, shows a record and a batch, and unmounts. Builds recordfs first, unless
# RECORDFS_BIN names the program.
set -euo pipefail

examples=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
if [[ -z ${RECORDFS_BIN:-} ]]; then
    # The debug build is ready sooner, and `cargo test` uses it again.
    target=${CARGO_TARGET_DIR:-$examples/../target}
    cargo build --locked --manifest-path "$examples/../Cargo.toml" --target-dir "$target"
    RECORDFS_BIN=$target/debug/recordfs
fi
program=$(realpath "$(command -v "$RECORDFS_BIN")")
recordfs() { "$program" "$@"; }

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

scratch=$(mktemp -d)
trap 'recordfs unmount "$scratch/data" 2>/dev/null || true; rm -rf "$scratch"' EXIT
cd "$scratch"
ln -s "$examples/sample" sample
export RECORDFS_CACHE_DIR=$scratch/cache XDG_STATE_HOME=$scratch/state

show recordfs mount sample data --seed 7 --batch-size 4
show ls data
show cat data/count
show cat data/records/17.json
show cat data/session/next
show cat data/session/state
show recordfs unmount data
