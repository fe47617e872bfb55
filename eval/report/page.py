"""Pages that need no other file. Each template may include head.html.j2."""

import base64
from collections.abc import Mapping
from pathlib import Path

import jinja2


def render_page(template: Path, pictures: Mapping[str, bytes], **context: object) -> bytes:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    inline = {
        title: f"data:image/png;base64,{base64.b64encode(png).decode()}"
        for title, png in pictures.items()
    }
    page = pages.get_template(template.name).render(context, pictures=inline)
    return page.encode(errors="replace")
