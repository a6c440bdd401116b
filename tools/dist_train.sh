#!/usr/bin/env bash
# tools/dist_train.sh CONFIG PROCESSES [options of train]
set -euo pipefail
[ $# -ge 2 ] || { echo "usage: $0 CONFIG PROCESSES [options of train]" >&2; exit 2; }
exec "$(dirname "$0")/launch.sh" "$2" train "$1" "${@:3}"
