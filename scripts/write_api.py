"""Writes docs/api.md from the signatures and docstrings of the public names.

python scripts/write_api.py
"""

import inspect
import re
import textwrap
from pathlib import Path

import fastoutlier
from fastoutlier import distributed, plotting
from fastoutlier.detectors.base import Detector
from fastoutlier.persistence import ModelFileError

INTRODUCTION = """# API reference

`python scripts/write_api.py` writes this page from the signatures and docstrings, so edit those."""
SHARED = """## Methods of every detector

Detectors are scikit-learn estimators, so they also have `get_params` and `set_params`."""


def signature(name, target):
    """Without annotations, whose text changes with Python's and NumPy's versions."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(target).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def prose(target):
    """A docstring as Markdown: its `name : meaning` lines become lists."""
    text = inspect.cleandoc(target.__doc__ or "")
    text = re.sub(r"^(\w[\w ]*)\n-{3,}$", r"**\1**\n", text, flags=re.MULTILINE)
    return re.sub(r"^(\w+(?:, \w+)*) : ", r"- `\1`: ", text, flags=re.MULTILINE)


def members(owner, leave_out=()):
    """The public methods and properties that this package gives a class."""
    for name, member in inspect.getmembers_static(owner):
        function = member.fget if isinstance(member, property) else member
        if name.startswith("_") or member in leave_out or not inspect.isfunction(function):
            continue
        # A method that takes the thread pool serves the package alone.
        internal = "workers" in inspect.signature(function).parameters
        if function.__module__.startswith("fastoutlier.") and not internal:
            title = signature(name, function) if function is member else name
            yield f"#### `{title}`"
            yield prose(function)


def entry(target):
    yield f"### {target.__name__}"
    is_class = inspect.isclass(target)
    if is_class and issubclass(target, Exception):
        yield f"A subclass of `{target.__base__.__name__}`."
    else:
        call = textwrap.fill(signature(target.__name__, target), 96, subsequent_indent="    ")
        yield f"```text\n{call}\n```"
    yield prose(target)
    if is_class:
        yield from members(target, leave_out=list(vars(Detector).values()))


def page():
    public = [getattr(fastoutlier, name) for name in fastoutlier.__all__]
    detectors = [item for item in public if inspect.isclass(item) and issubclass(item, Detector)]
    sections = {
        "Detectors in `fastoutlier`": detectors,
        "Other names in `fastoutlier`": [item for item in public if item not in detectors],
        "`fastoutlier.distributed`": [getattr(distributed, name) for name in distributed.__all__],
        "`fastoutlier.plotting`": [
            item for name, item in vars(plotting).items() if name.startswith("plot_")
        ],
        "`fastoutlier.persistence`": [ModelFileError],
    }
    parts = [INTRODUCTION, SHARED, *members(Detector)]
    for title, targets in sections.items():
        parts.append(f"## {title}")
        for target in sorted(targets, key=lambda target: target.__name__.lower()):
            parts += entry(target)
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs" / "api.md").write_text(page(), "utf-8")
