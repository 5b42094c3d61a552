# Sourced by the other scripts: sets $root and keeps the checkout's .venv in step with the lock.
root=$(dirname "$(dirname "$(readlink -f "$0")")")
venv="$root/.venv"
# Or each of a portal's processes would compile the source again.
unset PYTHONDONTWRITEBYTECODE

find_python() {
    for name in ${PYTHON:-python3.11 python3 python3.12 python3.13 python3.14 python}; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    echo "Benchyard needs Python 3.11 or newer. Install it, or name it in PYTHON." >&2
    return 2
}

# A stamp covers the checkout's path, because a virtual environment does not survive a move.
stamp_for() {
    echo "$root $(cat "$root/$1" "$root/pyproject.toml" | cksum)"
}

is_installed() {
    [ -x "$venv/bin/python" ] && [ "$(cat "$venv/$1.stamp" 2>/dev/null)" = "$(stamp_for "$1")" ]
}

# The stamp is written last, so an interrupted install is done again.
make_environment() {
    if is_installed "$1" || is_installed requirements-dev.txt; then
        return
    fi

    if ! grep -qsF "$venv/bin/python" "$venv/bin/pip" || [ ! -x "$venv/bin/python" ]; then
        python=$(find_python)
        "$python" -m venv --clear "$venv" || {
            echo "Could not create $venv. On Debian and Ubuntu, install python3-venv." >&2
            return 2
        }
    fi
    echo "Installing Benchyard's dependencies into $venv; this takes about a minute, once." >&2
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --requirement "$root/$1" --editable "$root" >&2
    stamp_for "$1" >"$venv/$1.stamp"
}
