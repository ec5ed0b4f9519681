# Sourced by the other scripts. It keeps their virtual environment in .tools/venv, apart from any of your own.

root=$(cd "$(dirname "$0")/.." && pwd)
venv=$root/.tools/venv

fail() {
    echo "$*" >&2
    exit 1
}

# Prints the path of a Python that is new enough. It runs in the checkout, where pyenv obeys .python-version.
find_python() (
    cd "$root"
    for python in ${PYTHON:+"$PYTHON"} python3.12 python3.13 python3.14 python3 python \
        "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.*/bin/python; do
        "$python" -c 'import sys, ensurepip; assert sys.version_info >= (3, 12); print(sys.executable)' 2>/dev/null &&
            return
    done
    return 1
)

make_venv() {
    if python=$(find_python); then
        "$python" -m venv --clear "$venv"
    elif command -v uv >/dev/null; then
        rm -rf "$venv"
        uv venv --quiet --seed --python 3.12 "$venv"
    else
        fail "bili needs Python 3.12 or newer, with its venv module. Install it (apt install python3.12-venv," \
            "brew install python@3.12, or pyenv install 3.12), install uv, or name one with PYTHON=/path/to/python."
    fi
}

# Installs the checkout, with the extras in $1, unless that has been done since it was moved or pyproject.toml changed.
install_project() {
    [ -x "$venv/bin/python" ] && [ "$(cat "$venv/checkout" 2>/dev/null)" = "$root" ] || make_venv
    echo "$root" >"$venv/checkout"
    cmp -s "$root/pyproject.toml" "$venv/installed$1" && return
    echo "Installing into $venv" >&2
    "$venv/bin/python" -m pip install -qq --disable-pip-version-check --editable "$root$1" >&2
    cp "$root/pyproject.toml" "$venv/installed"
    cp "$root/pyproject.toml" "$venv/installed$1"
}
