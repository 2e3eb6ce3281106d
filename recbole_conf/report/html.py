"""The parts of a self-contained page. All text is escaped here."""

import io
from collections.abc import Iterable, Sequence
from html import escape

from matplotlib import rc_context
from matplotlib.figure import Figure

_STYLE = """
body{font:16px/1.5 system-ui,sans-serif;color:#1a1a1a;background:#fff;max-width:66rem;margin:2rem auto;padding:0 1rem}
h1,td{overflow-wrap:break-word}h2{margin-top:2.2rem}.wide{overflow-x:auto}table{border-collapse:collapse}
th,td{text-align:left;padding:.25rem .9rem .25rem 0;border-bottom:1px solid #ddd;font-variant-numeric:tabular-nums}
.grid{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(24rem,100%),1fr));gap:1.5rem 2.5rem}
figure{margin:0}svg{width:100%;height:auto}figcaption{font-size:.92rem}
"""


def page(title: str, parts: Iterable[str]) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body>{text('h1', title)}{''.join(parts)}</body></html>\n"
    )


def text(tag: str, content: object) -> str:
    return f"<{tag}>{escape(str(content))}</{tag}>"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [
        "".join(text("th", name).replace("_", "_<wbr>") for name in header),
        *("".join(text("td", c).replace("± ", "±&nbsp;") for c in row) for row in rows),
    ]
    return '<div class="wide"><table>' + "\n".join(f"<tr>{line}</tr>" for line in lines) + "</table></div>\n"


def grid(figures: Iterable[tuple[Figure, str, str]]) -> str:
    """Each is a figure, its title and its caption."""
    cells = []
    for figure, title, caption in figures:
        stream = io.StringIO()
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": title}):
            figure.savefig(
                stream, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
            )
        svg = f'<svg role="img" aria-label="{escape(title)}"' + stream.getvalue().partition("<svg")[2]
        cells.append(f"<figure>{svg}<figcaption>{text('b', title)}. {escape(caption)}</figcaption></figure>")
    return '<div class="grid">' + "\n".join(cells) + "</div>"
