"""Reads the table of public names, `__init__.pyi`, without importing what it lists."""

import re
from importlib.resources import files

_TABLE = files("fastoutlier").joinpath("__init__.pyi").read_text("utf-8")

MODULE_OF = {name: module for module, name in re.findall(r"from (\S+) import (\w+)", _TABLE)}
# The command calls a detector by the name of its file.
DETECTORS = dict(re.findall(r"from fastoutlier\.detectors\.(\w+) import (\w+)", _TABLE))
