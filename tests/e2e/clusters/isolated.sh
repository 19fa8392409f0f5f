#!/usr/bin/env bash
# Runs a command, as root, in namespaces that have only loopback. All that it starts ends with it.
set -euo pipefail
[[ $$ == 1 ]] || exec unshare --net --uts --pid --fork --mount-proc --kill-child bash "$0" "$@"
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # with 127.0.0.1 alone, Slurm resolves no name
hostname localhost
RAY_USAGE_STATS_ENABLED=0 "$@"
