# shellcheck shell=bash
# Shared by the scripts in this folder, which run from the root of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

llvm_versions=(22 21 20 19)

say() { printf '%s\n' "$*" >&2; }

die() {
  say "$0: $*"
  exit 1
}

# The newest LLVM that is installed, if any.
installed_llvm() {
  local version
  for version in "${llvm_versions[@]}"; do
    if [[ -d /usr/lib/llvm-$version/include/llvm ]]; then
      echo "$version"
      return
    fi
  done
}

# Installs Python packages into the checkout's own environment, once, and puts that on the PATH.
use_python_packages() {
  local environment=$PWD/.deps/venv
  if [[ ! -x $environment/bin/pip ]]; then python3 -m venv "$environment"; fi
  if ! grep -qsxF -- "$*" "$environment/installed"; then
    say "Installing Python packages: $*"
    "$environment/bin/pip" install --quiet --disable-pip-version-check --constraint tools/constraints.txt "$@"
    echo "$*" >>"$environment/installed"
  fi
  PATH=$environment/bin:$PATH
}
