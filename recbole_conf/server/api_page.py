"""The OpenAPI schema as a page for people, with no script and nothing from another host."""

from collections.abc import Mapping

import jinja2

CONTENT_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def api_page(schema: Mapping[str, object]) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("recbole_conf.server"), autoescape=True)
    return templates.get_template("api.html").render(schema)
