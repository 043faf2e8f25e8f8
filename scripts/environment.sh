# Sourced by the other commands: enters the checkout, and installs it with $extras into .venv.
cd "$(dirname "$0")/.."
[ -d .venv ] || "${PYTHON:-python3}" -m venv .venv
PATH="$PWD/.venv/bin:$PATH"
installed=".venv/installed-$extras"
if ! cmp -s pyproject.toml "$installed"; then
    echo "Installing fastoutlier[$extras] into .venv ..." >&2
    python -m pip install --quiet --disable-pip-version-check --editable ".[$extras]"
    cp pyproject.toml "$installed"
fi
