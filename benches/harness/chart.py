"""One scenario's loaders as an SVG bar chart, with a panel for each headline figure."""

from html import escape

from harness.results import Entry
from harness.suites.peers import PEERS
from harness.tables import number

PANELS = (
    ("warm", "Warm epoch", "records a second; more is better"),
    ("cold_in_all", "Cold epoch, with preparation", "records a second; more is better"),
    ("start_to_batch", "First batch, with preparation", "seconds; less is better"),
)
# Pixels. A panel is its longest bar and room for that bar's figure.
LABELS, PANEL, BAR, TOP, ROW = 200, 230, 165, 84, 26
OURS, THEIRS = "#0969da", "#afb8c1"


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def svg(title: str, loaders: dict[str, Entry]) -> str:
    width, height = LABELS + PANEL * len(PANELS), TOP + ROW * len(loaders) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img"',
        ' font-family="sans-serif" font-size="13" fill="#1f2328">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{width}" height="{height}" fill="#fff"/>',  # legible on a dark page too
        _text(12, 24, title, 'font-size="15" font-weight="bold"'),
    ]
    for row, name in enumerate(loaders):
        y = TOP + ROW * row + 14
        parts.append(_text(LABELS - 10, y, PEERS[name].title, 'text-anchor="end"'))
    for panel, (key, heading, unit) in enumerate(PANELS):
        x = LABELS + PANEL * panel
        longest = max((loader[key] for loader in loaders.values() if key in loader), default=1)
        parts.append(_text(x, TOP - 28, heading, 'font-weight="bold"'))
        parts.append(_text(x, TOP - 12, unit, 'font-size="11" fill="#59636e"'))
        for row, (name, loader) in enumerate(loaders.items()):
            y, length = TOP + ROW * row, BAR * loader.get(key, 0) / longest
            fill = OURS if name == "recordfs" else THEIRS
            parts.append(f'<rect x="{x}" y="{y}" width="{length:.1f}" height="18" fill="{fill}"/>')
            parts.append(_text(x + length + 5, y + 14, number(loader.get(key))))
    return "\n".join([*parts, "</svg>\n"])
