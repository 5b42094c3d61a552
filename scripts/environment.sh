# Sourced by the other scripts: sets $root and keeps the checkout's .venv in step with the lock.
root=$(dirname "$(dirname "$(readlink -f "$0")")")
venv="$root/.venv"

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

# The stamp is written last, so an interrupted install is done again. It covers the checkout's
# path because a virtual environment does not survive being moved.
make_environment() {
    stamp="$venv/$1.stamp"
    wanted="$root $(cat "$root/$1" "$root/pyproject.toml" | cksum)"
    [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && [ -x "$venv/bin/python" ] && return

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
    echo "$wanted" >"$stamp"
}
