"""A paper's table as LaTeX, and as near to that as a terminal or Markdown gets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from orchestrator.output.escaping import for_any_latex as escape
from orchestrator.output.tables import Cell, print_caption, print_rows


class Figure(NamedTuple):
    text: str
    mark: str = ""
    interval: str = ""
    bold: bool = False


class Line(NamedTuple):
    group: str  # a rule parts the groups
    name: str
    figures: Sequence[Figure]


@dataclass(frozen=True)
class Typeset:
    headings: Sequence[tuple[str, str]]  # each under the heading that it shares, if any
    lines: Sequence[Line]
    caption: Sequence[str]
    comments: Sequence[str]  # which LaTeX does not print
    label: str

    def print(self, style: str) -> None:
        if style == "latex":
            print(self.latex(), end="")
            return
        headings = ["System", *(f"{over}: {h}" if over else h for over, h in self.headings)]
        rows = ([line.name, *map(_cell, line.figures)] for line in self.lines)
        print_rows(headings, rows, style)
        print_caption([*self.caption, *self.comments], style)

    def latex(self) -> str:
        caption = " ".join(f"{line[0].upper()}{line[1:]}." for line in self.caption)
        lines = [
            r"\begin{table}[t]",
            *(f"% {escape(line)}" for line in self.comments),
            r"\centering\small\setlength{\tabcolsep}{5pt}",
            rf"\caption{{{escape(caption)}}}",
            rf"\label{{{self.label}}}",
            r"\smallskip",
            r"\providecommand{\resizebox}[3]{#3}% with graphicx, a wide table shrinks to fit",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'c' * len(self.headings)}}}",
            r"\toprule",
            *self._head(),
            *self._body(),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def _head(self) -> Iterator[str]:
        spans, rules, first = [""], "", 2
        for over, columns in groupby(over for over, _ in self.headings):
            width = len(list(columns))
            spans.append(rf"\multicolumn{{{width}}}{{c}}{{{escape(over)}}}")
            rules += rf"\cmidrule(lr){{{first}-{first + width - 1}}}" if over else ""
            first += width
        yield from [_row(spans), rules] if rules else []
        yield _row(["System", *(escape(heading) for _, heading in self.headings)])

    def _body(self) -> Iterator[str]:
        for _, lines in groupby(self.lines, lambda line: line.group):
            yield r"\midrule"
            for _, name, figures in lines:
                yield _row([escape(name), *map(_latex, figures)])
                if any(figure.interval for figure in figures):
                    below = (rf"{{\scriptsize {escape(figure.interval)}}}" for figure in figures)
                    yield r"\noalign{\vskip-2pt}" + _row(["", *below])


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex(figure: Figure) -> str:
    text = rf"\textbf{{{escape(figure.text)}}}" if figure.bold else escape(figure.text)
    return rf"{text}\rlap{{\textsuperscript{{{escape(figure.mark)}}}}}" if figure.mark else text


def _cell(figure: Figure) -> Cell:
    text = f"{figure.text}{figure.mark} {figure.interval}".strip()
    return Cell(text, number=True, bold=figure.bold)
