"""Pages that need no other file, from the templates beside this one."""

import base64
from collections.abc import Mapping
from pathlib import Path

import jinja2

_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


def render_page(name: str, pictures: Mapping[str, bytes], **context: object) -> bytes:
    inline = {
        title: f"data:image/png;base64,{base64.b64encode(png).decode()}"
        for title, png in pictures.items()
    }
    page = _PAGES.get_template(f"{name}.html.j2").render(context, pictures=inline)
    return page.encode(errors="replace")
