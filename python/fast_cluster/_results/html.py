"""Tables for notebooks. Every piece of text passes through :func:`_cell`, which escapes it."""

from collections.abc import Mapping, Sequence
from html import escape

#: Without these classes, Jupyter would typeset what stands between two dollar signs.
_OPENING = '<table class="tex2jax_ignore mathjax_ignore">'


def _cell(tag: str, text: str, is_number: bool = False) -> str:
    return f'<{tag} style="text-align: {"right" if is_number else "left"}">{escape(text)}</{tag}>'


def grid(lines: Sequence[Sequence[str]], are_numbers: Sequence[bool], note: str = "") -> str:
    """The first line is the heading."""

    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(map(_cell, [tag] * len(cells), cells, are_numbers))}</tr>"

    body = "".join(row("td", cells) for cells in lines[1:])
    below = _cell("caption", note).replace('">', '; caption-side: bottom">', 1) if note else ""
    return f"{_OPENING}{below}<thead>{row('th', lines[0])}</thead><tbody>{body}</tbody></table>"


def fields(title: str, values: Mapping[str, str]) -> str:
    rows = (f"<tr>{_cell('th', name)}{_cell('td', text)}</tr>" for name, text in values.items())
    return f"{_OPENING}{_cell('caption', title)}<tbody>{''.join(rows)}</tbody></table>"
