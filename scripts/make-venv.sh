#!/bin/sh
# Makes a virtual environment with Python 3.12 or newer, whatever the default python3 is.
set -eu
target=$1

for python in python3.12 python3.13 python3 python3.14 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.*/bin/python; do
    # A pyenv shim can be on the path and still fail, so each candidate is run.
    if "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then
        exec "$python" -m venv "$target"
    fi
done

for conda in micromamba mamba conda; do
    if command -v "$conda" >/dev/null; then
        exec "$conda" create --yes --quiet --prefix "$PWD/$target" --override-channels --channel conda-forge python=3.12 pip
    fi
done

echo "No Python 3.12 or newer was found; fetching one with uv." >&2
tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
python3 -m pip install --quiet --target "$tools" uv
"$tools/bin/uv" venv --seed --python 3.12 "$target"
