"""The parts of the manual that measurements write."""

import re
from collections.abc import Sequence

type Table = Sequence[Sequence[str]]
"""A header, then rows."""


def markdown(table: Table) -> str:
    header, *rows = (f"| {' | '.join(row)} |" for row in table)
    return "\n".join([header, "|---" * len(table[0]) + "|", *rows])


def with_section(page: str, name: str, text: str) -> str:
    """The page with `text` between its comments `<!-- name -->` and `<!-- end -->`."""
    marked = re.compile(f"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)")
    if not marked.search(page):
        raise ValueError(f"the page has no section {name}")
    return marked.sub(lambda _: f"{text}\n", page, count=1)
