#!/bin/bash
# Runs each command of an installed tinyml in an empty folder. With "bare", those that need no extra.
# Usage: every_command.sh TINYML [bare]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
tinyml=$1 examples=$root/examples cases=$root/tests/cases
work=$(mktemp -d)
trap 'status=$?; [ $status = 0 ] || cat "$work/errors"; rm -rf "$work"' EXIT
cd "$work"

# expect PATTERN ARGUMENT...
expect() {
    "$tinyml" "${@:2}" >output 2>errors
    grep -q "$1" output errors
    echo "ok: tinyml $2"
}

expect "instruction set" info
for job in lstm softmax; do
    expect . $job "$cases/$job/sample-1.in"
    cmp output "$cases/$job/sample-1.out"
done
printf '{"time": "2026-01-13T08:%s:00Z", "indoor": 20.%s}\n' 00 1 15 2 30 4 45 5 |
    expect '"lower"' serve --target indoor --state state
expect wrote convert "$cases/models/version-1/lstm.tinyml" small.tinyml --quantize int8
expect wrote convert "$cases/models/version-1/table-classifier.tinyml" steps.h
cc -std=c99 -fsyntax-only -x c steps.h
[ "${2:-}" != bare ] || exit 0

expect upper forecast "$examples/home.csv" --target indoor --known outdoor ac_power \
    --future "$examples/plan.csv" --save home.tinyml --plot home.png
expect upper predict home.tinyml "$examples/home.csv" --future "$examples/plan.csv"
expect last_value evaluate home.tinyml "$examples/home.csv" --json
expect set_point plan home.tinyml "$examples/home.csv" --future "$examples/plan.csv" \
    --control ac_power=0:1500 --comfort 23:26 --plot plan.png
expect accuracy classify "$examples/plant.csv" --target setpoint --steps --save plant.tinyml
expect setpoint predict plant.tinyml "$examples/plant-later.csv"
expect wrote convert "$cases/tensorflow/bi.keras" model.onnx
expect LSTM info model.onnx
