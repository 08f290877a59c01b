"""A self-contained HTML page. Every method escapes the text that it is given."""

import base64
import io
from collections.abc import Collection, Iterable, Sequence
from html import escape

from matplotlib.figure import Figure

from cohorta.files import PathLike, atomic_write
from cohorta.report.figures import write_figure

_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.6rem; margin-bottom: .2rem; }
h2 { font-size: 1.25rem; margin-top: 2.4rem; border-bottom: 1px solid #d5dae1; }
h3 { font-size: 1.02rem; margin: 1.4rem 0 .3rem; }
p, li { max-width: 50rem; overflow-wrap: anywhere; }
.box { border-left: 5px solid #0072b2; background: #eef5fa; padding: .7rem 1.1rem; margin: 1rem 0; }
.box > strong { font-size: 1.15rem; }
.box p { margin: .4rem 0; max-width: none; }
.caution { border-color: #e69f00; background: #fdf5e3; }
.pass { border-color: #009e73; background: #e9f7f2; }
.fail { border-color: #d55e00; background: #fcefe6; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-size: .86rem; font-variant-numeric: tabular-nums; margin: .4rem 0; }
th, td { padding: .3rem .65rem; text-align: left; border-bottom: 1px solid #e3e7ec; white-space: nowrap; }
th { vertical-align: bottom; white-space: normal; border-color: #8a94a3; }
tr.marked { font-weight: 600; background: #f4f6f9; }
img { max-width: 100%; height: auto; display: block; margin: .5rem 0; }
@media print { img, table, .box { break-inside: avoid; } h2, h3 { break-after: avoid; } }
</style>"""


class Page:
    def __init__(self, title: str) -> None:
        self._parts = [_HEAD, f"<title>{escape(title)}</title></head><body><h1>{escape(title)}</h1>"]

    def heading(self, text: str, level: int = 2) -> None:
        self._parts.append(f"<h{level}>{escape(text)}</h{level}>")

    def text(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def bullets(self, items: Iterable[str]) -> None:
        self._parts.append(f"<ul>{_each('li', items)}</ul>")

    def box(self, headline: str, lines: Iterable[str], kind: str = "") -> None:
        """`kind` is caution, pass or fail, or empty for plain emphasis."""
        self._parts.append(
            f'<div class="box {escape(kind)}"><strong>{escape(headline)}</strong>{_each("p", lines)}</div>'
        )

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]], marked: Collection[str] = ()) -> None:
        """Rows whose first cell is in `marked` stand out."""
        body = "".join(f"""<tr{' class="marked"' * (row[0] in marked)}>{_each("td", row)}</tr>""" for row in rows)
        self._parts.append(f'<div class="scroll"><table><tr>{_each("th", header)}</tr>{body}</table></div>')

    def figure(self, figure: Figure, description: str) -> None:
        write_figure(figure, content := io.BytesIO(), "svg")
        source = base64.b64encode(content.getvalue()).decode()
        self._parts.append(f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{source}">')

    def save(self, path: PathLike) -> None:
        with atomic_write(path) as file:
            file.write("\n".join([*self._parts, "</body></html>\n"]).encode())


def _each(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
