#!/bin/sh
# Installs the compilers and emulators that are missing on Debian or Ubuntu. Elsewhere, names them.
# Any arguments are further packages, each with a program of its own name.
set -eu

if ! command -v dpkg-query >/dev/null; then
    missing=""
    for program in cc avr-gcc avrdude simavr arm-none-eabi-gcc "$@"; do
        command -v "$program" >/dev/null || missing="$missing $program"
    done
    [ -z "$missing" ] && exit 0
    echo "Install these with your package manager, with simavr's headers and the Arduino AVR core:$missing" >&2
    exit 1
fi

missing=""
for package in build-essential python3-dev python3-venv gcc-avr avr-libc arduino-core-avr avrdude simavr \
    libsimavr-dev libelf-dev gcc-arm-none-eabi libnewlib-arm-none-eabi "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
[ -z "$missing" ] && exit 0

echo "Installing with apt:$missing"
sudo=""
[ "$(id -u)" -eq 0 ] || sudo="sudo"
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
