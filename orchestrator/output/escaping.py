"""Making any text inert in a terminal, Markdown or LaTeX."""

import re

# Control characters, and those that reorder or break lines.
CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

# An underscore inside a word is never emphasis, so column names stay readable.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*`"}  # they may follow `\\`, ! or ?
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "α": r"$\alpha$",
        "β": r"$\beta$",
        "ρ": r"$\rho$",
        "±": r"$\pm$",
        "–": "--",
        "†": r"$\dagger$",
        "‡": r"$\ddagger$",
    }
)


def for_terminal(text: str) -> str:
    """One line, with control characters spelt out."""
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def for_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))


def for_latex(text: str) -> str:
    return "-{}".join(part.translate(_LATEX) for part in re.split("-(?=-)", _one_line(text)))


def _one_line(text: str) -> str:
    return for_terminal(re.sub(r"[\t\r\n]+", " ", text))
