"""Fills a template. Text is escaped, and the page may use only its own styles and script."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fastoutlier._wording import counted


def render(template: str, **context: Any) -> str:
    """The page from a file in templates/. One that extends base.html needs a `title`."""
    return _environment().get_template(template).render(context)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("fastoutlier.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    folder = files("fastoutlier.pages") / "templates"
    style, script = ((folder / name).read_text("utf-8") for name in ("base.css", "base.js"))
    policy = (
        f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'; "
        "base-uri 'none'; form-action 'none'"
    )
    environment.globals.update(style=Markup(style), script=Markup(script), policy=policy)
    environment.filters.update(counted=counted, grouped="{:,}".format)
    return environment


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
