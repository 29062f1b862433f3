#!/usr/bin/env bash
# Make a program available: from PATH, else conda-forge, apt or brew.
# Usage: ensure-program.sh PROGRAM CONDA_PACKAGE APT_PACKAGE BREW_PACKAGE   ("-" where there is none)
# conda-forge's build is linked into .venv/bin, which needs no rights.
set -euo pipefail
program=$1 conda_package=$2 apt_package=$3 brew_package=$4
cd "$(dirname "$0")/.."

have() { command -v "$1" >/dev/null 2>&1; }
if have "$program" || [ -x ".venv/bin/$program" ]; then exit 0; fi
echo "Installing $program." >&2

for conda in micromamba mamba conda; do
  prefix="$PWD/.tools/$program"
  if [ "$conda_package" != - ] && have "$conda" &&
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
      "$conda_package" >&2 && [ -x "$prefix/bin/$program" ]; then
    mkdir -p .venv/bin
    ln -sf "$prefix/bin/$program" ".venv/bin/$program"
    exit 0
  fi
done

if [ "$apt_package" != - ] && have apt-get; then
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" = 0 ] || as_root=(sudo -n "${as_root[@]}")
  if "${as_root[@]}" true 2>/dev/null && "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" apt-get install -y -qq "$apt_package" >&2; then exit 0; fi
  mend="sudo apt-get install -y $apt_package"
elif [ "$brew_package" != - ] && have brew; then
  if brew install "$brew_package" >&2; then exit 0; fi
  mend="brew install $brew_package"
elif [ "$conda_package" != - ]; then
  mend="conda install -c conda-forge $conda_package"
else
  mend="your package manager's install of $program"
fi
printf '%s is missing, and could not be installed. Run this, then try again:\n\n    %s\n\n' \
  "$program" "$mend" >&2
exit 1
