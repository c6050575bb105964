"""Making any text inert in a terminal, Markdown or LaTeX."""

import re
import unicodedata

# Control characters, and those that reorder or break lines.
CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

# An underscore inside a word is never emphasis, so column names stay readable.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
_GREEK = (
    "αalpha βbeta γgamma δdelta εvarepsilon ηeta θtheta κkappa λlambda μmu µmu πpi ρrho σsigma "
    "τtau φvarphi χchi ψpsi ωomega ΔDelta ΣSigma ΩOmega"
)
_SIGNS = "±pm †dagger ‡ddagger ↑uparrow ↓downarrow →rightarrow ≤leq ≥geq ≈approx ×times ·cdot"
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*`"}  # they may follow `\\`, ! or ?
    | {each[0]: f"$\\{each[1:]}$" for each in f"{_GREEK} {_SIGNS}".split()}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "–": "--",
        "−": "$-$",
    }
)
# All but ASCII, and the letters and quotes that LaTeX's default fonts have.
_BEYOND_PDFLATEX = re.compile(
    "[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýĆćČčĚěĞğİıŁłŃńŇňŐőŒœŘřŚśŞşŠšŮůŰűŹ-ž—\u2018\u2019“”]"
)


def for_terminal(text: str) -> str:
    """One line, with control characters spelt out."""
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def for_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))


def for_latex(text: str) -> str:
    return "-{}".join(part.translate(_LATEX) for part in re.split("-(?=-)", _one_line(text)))


def for_any_latex(text: str) -> str:
    """Where pdfLaTeX would stop at a character, it prints the code point instead."""

    def portable(match: re.Match[str]) -> str:
        return rf"\ifdefined\Umathcode {match[0]}\else(U+{ord(match[0]):04X})\fi{{}}"

    return _BEYOND_PDFLATEX.sub(portable, for_latex(unicodedata.normalize("NFC", text)))


def _one_line(text: str) -> str:
    return for_terminal(re.sub(r"[\t\r\n]+", " ", text))
