"""docs/performance.svg: stages a second on SQLite, one panel for each kind of work."""

from html import escape

from .measures import ON_SQLITE
from .results import label

_PANELS = {
    "short": "{short:,} stages",
    "long": "{long:,} stages",
    "gated": "{gated:,} with gates and retries",
}
_COLOURS = {"ours": "#1f6feb", "raw": "#d0d7de"}
_PEER_COLOUR = "#6e7781"
_LEFT, _TOP, _ROW, _PANEL, _BAR = 235, 72, 26, 225, 165


def render(r):
    width, height = _LEFT + _PANEL * len(_PANELS), _TOP + _ROW * len(ON_SQLITE) + 12
    title = "Stages a second on SQLite, every commit synced (each panel has its own scale)"
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" role="img">',
        f"<title>{title}</title>",
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        _text(14, 26, title, 'font-size="16" font-weight="bold"'),
    ]
    for row, case in enumerate(ON_SQLITE):
        name = label(case).replace("`", "")
        shapes.append(_text(_LEFT - 10, _TOP + row * _ROW + 14, name, 'text-anchor="end"'))
    for column, (measure, heading) in enumerate(_PANELS.items()):
        x = _LEFT + column * _PANEL
        shapes.append(_text(x, _TOP - 12, heading.format(**r.sizes), 'font-weight="bold"'))
        fastest = max(r.rate(measure, case) for case in r.samples[measure])
        for case in r.samples[measure]:
            shapes += _bar(x, case, r.rate(measure, case), _BAR / fastest)
    return "\n".join([*shapes, "</svg>\n"])


def _bar(x, case, rate, scale):
    y, length = _TOP + ON_SQLITE.index(case) * _ROW, rate * scale
    colour = _COLOURS.get(case.partition("/")[0], _PEER_COLOUR)
    return [
        f'<rect x="{x}" y="{y}" width="{length:.1f}" height="19" fill="{colour}"/>',
        _text(round(x + length + 5), y + 14, f"{rate:,.0f}"),
    ]


def _text(x, y, text, style=""):
    return f'<text x="{x}" y="{y}" fill="#1f2328" {style}>{escape(text)}</text>'
