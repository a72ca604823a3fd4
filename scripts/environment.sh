# Sourced by the other scripts. `install EXTRAS` makes the environment and puts it on the PATH.
# PYTHON picks the interpreter, and VENV the folder (default: .venv).

cd "$(dirname "${BASH_SOURCE[0]}")/.."

install() {
    local python=${PYTHON:-python3} venv=${VENV:-$PWD/.venv} extras=$1
    shift
    if ! "${JAVA_HOME:+$JAVA_HOME/bin/}java" -version >/dev/null 2>&1; then
        echo "Java is missing: Spark needs Java 17 or later, on the PATH or in JAVA_HOME." >&2
        exit 1
    fi
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
        echo "Python is missing or too old: put 3.15 on the PATH as python3, or in PYTHON." >&2
        exit 1
    fi
    [ -x "$venv/bin/pip" ] || "$python" -m venv "$venv"
    local stamp
    stamp="$venv/installed-$({ cat pyproject.toml; echo "$PWD $extras $*"; } | cksum | cut -d' ' -f1)"
    if [ ! -e "$stamp" ]; then
        echo "Installing into $venv (PySpark is a large download)" >&2
        "$venv/bin/pip" install --quiet --editable ".${extras:+[$extras]}" "$@"
        touch "$stamp"
    fi
    export PATH="$venv/bin:$PATH"
    unset SPARK_HOME  # use the Spark that matches this environment's PySpark
}
