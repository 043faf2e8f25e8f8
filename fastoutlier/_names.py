"""Reads the table of public names, `__init__.pyi`, without importing what it lists."""

import ast
from importlib.resources import files

_TABLE = ast.parse(files("fastoutlier").joinpath("__init__.pyi").read_text("utf-8"))

MODULE_OF = {
    alias.name: str(line.module)
    for line in _TABLE.body
    if isinstance(line, ast.ImportFrom)
    for alias in line.names
}
# The command calls a detector by the name of its file.
DETECTORS = {
    module.rpartition(".")[2]: name
    for name, module in MODULE_OF.items()
    if module.startswith("fastoutlier.detectors.")
}
