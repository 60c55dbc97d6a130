#!/bin/sh
# Usage: secrets.sh DIRECTORY [show [NAME]]
# Generates each secret that is missing from DIRECTORY. Existing secrets are kept, because the
# servers have stored them. Only `show` prints, so secrets stay out of the container's log.
set -eu
cd "$1"
names="api grafana mqtt rabbitmq redis influxdb influxdb-token elasticsearch
    grafana-key kibana-system"

for name in $names; do
    if [ ! -s "$name" ]; then
        # Hexadecimal needs no escaping in a URL, JSON or a shell.
        od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >"$name.new"
        chmod 444 "$name.new" # each image runs as a different user
        mv "$name.new" "$name"
    fi
done

if [ "${2:-}" = show ] && [ $# -gt 2 ]; then
    cat "$3"
    echo
elif [ "${2:-}" = show ]; then
    for name in $names; do
        printf '%-16s%s\n' "$name" "$(cat "$name")"
    done
fi
