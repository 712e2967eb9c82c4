#!/usr/bin/env bash
# Pipes each batch to a command, and goes on where it stopped when it is run again:
#
#     examples/loop.sh /mnt/data checkpoint jq -r .text
set -euo pipefail
usage="usage: loop.sh MOUNT CHECKPOINT COMMAND..."
mount=${1:?$usage} checkpoint=${2:?$usage} command=("${3:?$usage}" "${@:4}")

# A cursor of its own begins at the checkpoint, whatever an earlier run took from this mount.
name=cursor=$$-$RANDOM
if [[ -e $checkpoint ]]; then name=$(<"$checkpoint"),$name; fi
session=$mount/sessions/$name

while true; do
    batch=$(cat "$session/next") # not in the loop's condition, where an error would pass for the end
    [[ -n $batch ]] || break
    "${command[@]}" <<<"$batch"
    cat "$session/state" >"$checkpoint.new"
    mv "$checkpoint.new" "$checkpoint"
done
rmdir "$session"
