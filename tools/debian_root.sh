#!/bin/bash
# Unpacks Debian packages, and all that they need, into a folder. Nothing is installed.
# Usage: debian_root.sh FOLDER ARCHITECTURE PACKAGE...
set -euo pipefail
folder=$1 architecture=$2
[ ! -e "$folder/ready" ] || exit 0

state=$folder.apt
mkdir -p "$folder" "$state"/{lists,archives}/partial
touch "$state/status"
options=(-qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
    -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
    -o Debug::NoLocking=1)
apt-get "${options[@]}" update
apt-get "${options[@]}" install --download-only --no-install-recommends -y "${@:3}"
for package in "$state"/archives/*.deb; do dpkg-deb -x "$package" "$folder"; done
rm -r "$state"
touch "$folder/ready"
