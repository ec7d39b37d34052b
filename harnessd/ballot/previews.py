"""Sanitize a ballot's HTML previews, for frames that cannot run scripts or load resources."""

import nh3

CONTENT_SECURITY_POLICY = (
    "sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "frame-ancestors 'self'"
)

_SVG_TAGS = "svg g path rect circle ellipse line polyline polygon text tspan"
_FORM_TAGS = (
    "style section main button input select option textarea label fieldset legend progress meter "
    "tfoot"
)
_ATTRIBUTES = (
    "class id style title lang dir alt width height colspan rowspan type value placeholder checked "
    "disabled open max viewBox d x y x1 y1 x2 y2 cx cy r rx ry points fill stroke stroke-width "
    "stroke-dasharray opacity transform text-anchor font-size font-weight"
)
# A preview has a light background unless its own styles change that.
_PAGE_HEADER = (
    '<!doctype html><meta charset="utf-8"><style>html{font:14px/1.45 system-ui,sans-serif;'
    "color:#1c2330;background:#fff}body{margin:12px}img,svg{max-width:100%}pre{margin:0}</style>"
)


def render_preview_page(markup: str) -> str:
    return _PAGE_HEADER + nh3.clean(
        markup,
        tags=nh3.ALLOWED_TAGS | {*_SVG_TAGS.split(), *_FORM_TAGS.split()},
        clean_content_tags={"script", "title"},
        attributes={"*": set(_ATTRIBUTES.split()), "img": {"src"}},
        url_schemes={"data"},
        url_relative="deny",
    )
