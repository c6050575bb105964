"""A MIMIC-CXR report's sections, as the data set's own parser finds them (MIT-LCP/mimic-cxr).

Published work selects its studies and targets with that parser, so its choices hold here even
where they are odd, as in reading NDICATION as an impression.
"""

import re
from functools import cache

# Each section's other headers. The reports were typed, so many are misspelt.
_HEADERS = {
    "findings": "finding|findins|findindgs|findgings|findngs|findnings|finidngs",
    "impression": "conclusion|impresson|imprression|imoression|impressoin|imprssion|impresion"
    "|imperssion|mpression|impession|ndication",
    "indication": "reason for examination|reason for exam|clinical indication|idication",
    "history": "clinical information|pfi",
    "comparison": "reference exam|comparision|comparisions|comparsion|comparrison",
    "technique": "",
    "examination": "exam|type of examination",
}
# A header that holds one of these words is that section. The first to match counts.
_KEYWORDS = ("impression", "findings", "history", "comparison", "addendum")
# Findings often stand under the name of the view, as in PA AND LATERAL VIEWS OF THE CHEST.
_VIEW = re.compile(
    "chest|portable|ribs|bone window|two views|(one|pa|ap|frontal|lateral) view"
    "|frontal (and|upright|semi-upright)|pa and lat|ap and lateral|lateral and (pa|ap)"
)
_HEADER = re.compile(r"(?:^|\n) ([A-Z ()/,-]+):\s")
_BLANK_LINE = re.compile(r"\n *\n")

SECTIONS = (*_HEADERS, "last_paragraph")


def sections(report: str) -> dict[str, str]:
    """Each known section's last text that is not empty, unwrapped."""
    parts = _HEADER.split(report)
    names, texts = [None, *map(_section, parts[1::2])], parts[::2]
    found = _unwrapped(names, texts)
    if "findings" in found or "impression" in found:
        return found
    # Such a report's body has no header, and would pass for the end of the last section.
    texts[-1], *body = _BLANK_LINE.split(texts[-1])
    return _unwrapped([*names, "last_paragraph"], [*texts, " ".join(body)])


def _unwrapped(names: list[str | None], texts: list[str]) -> dict[str, str]:
    pairs = zip(names, map(str.split, texts), strict=True)
    return {name: " ".join(words) for name, words in pairs if name in SECTIONS and words}


@cache
def _section(header: str) -> str | None:
    header = header.strip().lower()
    for name, others in _HEADERS.items():
        if header and header in (name, *others.split("|")):
            return name
    by_view = "findings" if _VIEW.search(header) else None
    return next((word for word in _KEYWORDS if word in header), by_view)
