#!/usr/bin/env bash
# tools/dist_test.sh CONFIG CHECKPOINT PROCESSES [options of test]
set -euo pipefail
[ $# -ge 3 ] || { echo "usage: $0 CONFIG CHECKPOINT PROCESSES [options of test]" >&2; exit 2; }
exec "$(dirname "$0")/launch.sh" "$3" test "$1" "$2" "${@:4}"
