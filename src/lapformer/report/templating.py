"""Filling the HTML templates in `pages/`. Every value is escaped."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from lapformer.files import write_bytes

PAGE_NAME = "report.html"


@cache
def _environment() -> Environment:
    loader = PackageLoader("lapformer.report", "pages")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)


def write_page(folder: Path, template: str, **values: object) -> Path:
    page = _environment().get_template(template).render(**values)
    # A file name need not be valid Unicode.
    write_bytes(folder / PAGE_NAME, page.encode(errors="replace"))
    return folder / PAGE_NAME
