"""Filling the templates of the self-contained pages. Jinja escapes all text."""

import io
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure

_TEMPLATES = Environment(
    loader=PackageLoader("recbole_conf.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


@dataclass(frozen=True)
class Illustration:
    figure: Figure
    title: str
    caption: str

    @property
    def svg(self) -> Markup:
        stream = io.StringIO()
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": self.title}):
            self.figure.savefig(
                stream, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
            )
        # matplotlib has escaped the text inside the figure.
        return Markup('<svg role="img" aria-label="{}"').format(self.title) + Markup(
            stream.getvalue().partition("<svg")[2]
        )


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
