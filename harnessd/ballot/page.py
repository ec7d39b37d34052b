"""The ballot page and its resources.

The page's script builds the DOM from JSON, so a ballot's text is never parsed as markup.
"""

from dataclasses import dataclass
from importlib.resources import files

import msgspec

from harnessd.ballot import previews
from harnessd.ballot.schema import Ballot

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "frame-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_ASSETS = {
    "": ("page.html", "text/html"),
    "page.css": ("page.css", "text/css"),
    "page.js": ("page.js", "text/javascript"),
}


@dataclass(frozen=True)
class HttpResource:
    body: bytes
    content_type: str = "text/plain"
    content_security_policy: str = _CONTENT_SECURITY_POLICY


def build_resources(ballot: Ballot) -> dict[str, HttpResource]:
    """Return the HTTP resources of the web page for `ballot`, keyed by URL path."""
    assets = files("harnessd.ballot") / "assets"
    resources = {
        path: HttpResource((assets / name).read_bytes(), content_type)
        for path, (name, content_type) in _ASSETS.items()
    }

    def add_preview(markup: str | None) -> str | None:
        if not (markup and markup.strip()):
            return None
        path = f"preview-{len(resources)}"
        resources[path] = HttpResource(
            previews.render_preview_page(markup).encode(),
            "text/html",
            previews.CONTENT_SECURITY_POLICY,
        )
        return path

    data = msgspec.to_builtins(ballot)
    for question in data["questions"]:
        for option in question["options"]:
            option["preview"] = add_preview(option.pop("preview_html"))
    data["board"] = add_preview(data.pop("custom_html"))
    data["order"] = [question.id for question in ballot.questions_by_impact]
    data["digest"] = ballot.content_hash
    return resources | {"ballot.json": HttpResource(msgspec.json.encode(data), "application/json")}
