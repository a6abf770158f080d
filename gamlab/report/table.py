"""A report made of plain text, and its rendering as text, HTML and LaTeX. Only the renderers know markup."""

from __future__ import annotations

import html
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

#: Prose wraps at the width of the widest table, within these limits.
NARROWEST, WIDEST = 78, 100
_GAP = "  "

Fact = tuple[str, str]
Row = tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """Cells under a header. The first column holds labels, and the others numbers."""

    header: Row
    rows: Sequence[Row]


@dataclass(frozen=True)
class Report:
    """A title, facts about the model, tables, figures of merit, and notes, in that order."""

    title: str
    facts: Sequence[Fact]
    tables: Sequence[Table]
    figures: Sequence[Fact]
    notes: Sequence[str]


def _in_lines(figures: Sequence[Fact], across: int) -> list[Row]:
    """Names and values, read downwards in several columns."""
    height = max(-(-len(figures) // across), 1)
    columns = [figures[start : start + height] for start in range(0, height * across, height)]
    return [sum(line, ()) for line in zip_longest(*columns, fillvalue=("", ""))]


# Text


def as_text(report: Report) -> str:
    natural = (
        sum(_widths([table.header, *table.rows])) + 2 * len(table.header) - 2 for table in report.tables
    )
    width = min(max([NARROWEST, *natural]), WIDEST)
    lines = [report.title, "=" * width]
    indent = max(len(name) for name, _ in report.facts) + len(_GAP)
    for name, value in report.facts:
        lines += _wrapped(value, width, name.ljust(indent))
    for table in report.tables:
        lines += ["", *_text_table(table, width)]
    figures = _in_lines(report.figures, 2)
    widths = _widths(figures)
    widths[0] = max(widths[0], width // 2 - 5 - widths[1])
    widths[2] = max(widths[2], width - widths[0] - widths[1] - widths[3] - 10)
    lines.append("-" * width)
    for line in figures:
        lines.append((_text_row(line[:2], widths[:2]) + 3 * _GAP + _text_row(line[2:], widths[2:])).rstrip())
    lines.append("=" * width)
    for note in report.notes:
        lines += _wrapped(note, width, "Note: ")
    return "\n".join(lines)


def _text_table(table: Table, width: int) -> list[str]:
    """Columns spread over the width. A label too long for its column gets lines of its own."""
    widths = _widths([table.header, *table.rows])
    spare = width - sum(widths) - len(_GAP) * (len(widths) - 1)
    extra = min(max(spare, 0) // len(widths), 3)
    widths = [widths[0] + spare - extra * (len(widths) - 1), *(own + extra for own in widths[1:])]
    lines = [_text_row(table.header, widths), "-" * width]
    for label, *cells in table.rows:
        if _width(label) > widths[0]:
            lines += _wrapped(label, width, "")
            label = ""
        lines.append(_text_row((label, *cells), widths).rstrip())
    return lines


def _text_row(cells: Row, widths: Sequence[int]) -> str:
    pads = [" " * (width - _width(cell)) for cell, width in zip(cells, widths, strict=True)]
    return _GAP.join([_printable(cells[0]) + pads[0], *map(str.__add__, pads[1:], cells[1:])])


def _wrapped(text: str, width: int, lead: str) -> list[str]:
    text, indent = _printable(text), " " * len(lead)
    if len(lead) + len(text) <= width:
        return [lead + text]
    return textwrap.wrap(text, width, initial_indent=lead, subsequent_indent=indent, break_on_hyphens=False)


def _widths(rows: Sequence[Row]) -> list[int]:
    return [max(map(_width, column)) for column in zip(*rows, strict=True)]


def _width(text: str) -> int:
    """The columns that a terminal gives to the text."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def _printable(text: str) -> str:
    """The text with spaces for line breaks and control characters."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


# HTML

# Styles are inline and colours inherited, so that they survive sanitizers and suit dark themes.
_TABLE = "border-collapse:collapse;width:100%;margin:0 0 0.8em;font-size:inherit;table-layout:auto;"
_RULES = "border-top:1px solid;border-bottom:1px solid;"
_LABEL = "padding:0.15em 0.6em;text-align:left;vertical-align:top;"
_NUMBER = "padding:0.15em 0.6em;text-align:right;white-space:nowrap;"
#: Notebooks typeset whatever stands between dollar signs, except under these classes.
_NO_MATH = "tex2jax_ignore mathjax_ignore"


def as_html(report: Report) -> str:
    breakable = _LABEL + "overflow-wrap:anywhere;"
    facts = "".join(
        _html_row(fact, [_LABEL + "white-space:nowrap;width:1%;", breakable]) for fact in report.facts
    )
    parts = [
        f'<div class="gamlab {_NO_MATH}" style="max-width:52em;overflow-x:auto;font-variant-numeric:tabular-nums">',
        f'<p style="margin:0 0.6em 0.4em"><strong>{html.escape(report.title)}</strong></p>',
        f'<table style="{_TABLE}">{facts}</table>',
    ]
    for table in report.tables:
        styles = [_LABEL] + [_NUMBER] * (len(table.header) - 1)
        header = _html_row(table.header, [style + "border-bottom:1px solid;" for style in styles], "th")
        body = "\n".join(_html_row(row, styles) for row in table.rows)
        parts.append(f'<table style="{_TABLE}{_RULES}"><thead>{header}</thead><tbody>{body}</tbody></table>')
    styles = [_LABEL, _NUMBER, _LABEL + "padding-left:3em;", _NUMBER]
    figures = "".join(_html_row(line, styles) for line in _in_lines(report.figures, 2))
    parts.append(f'<table style="{_TABLE}">{figures}</table>')
    parts += [
        f'<p style="margin:0.2em 0.6em"><em>Note:</em> {html.escape(note)}</p>' for note in report.notes
    ]
    return "\n".join([*parts, "</div>"])


def _html_row(cells: Row, styles: Sequence[str], tag: str = "td") -> str:
    pairs = zip(cells, styles, strict=True)
    return (
        "<tr>"
        + "".join(f'<{tag} style="{style}">{html.escape(cell)}</{tag}>' for cell, style in pairs)
        + "</tr>"
    )


# LaTeX

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # Braces keep a row's first character from being read as an argument of the line break before it.
    | {character: "{" + character + "}" for character in "[]*-`'"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"$\sim$", '"': r"\texttt{\char34}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
_RAGGED = r"\raggedright "


def as_latex(report: Report) -> str:
    """Tables as wide as the line, which need the booktabs package."""
    facts = [rf"{_escaped(name)} & {_paragraph(value, 0.78)} \\" for name, value in report.facts]
    title = rf"\multicolumn{{2}}{{@{{}}l}}{{\textbf{{{_escaped(report.title)}}}}} \\"
    blocks = [_tabular("ll", [r"\toprule", title, r"\midrule", *facts])]
    for table in report.tables:
        header = " & ".join(map(_escaped, table.header)) + r" \\"
        rows = [" & ".join([_label(row[0]), *map(_number, row[1:])]) + r" \\" for row in table.rows]
        blocks.append(
            _tabular("l" + "r" * (len(table.header) - 1), [r"\midrule", header, r"\midrule", *rows])
        )
    figures = [
        rf"{_escaped(left)} & {_number(first)} & {_escaped(right)} & {_number(second)} \\"
        for left, first, right, second in _in_lines(report.figures, 2)
    ]
    blocks.append(_tabular("lrlr", [r"\midrule", *figures, r"\bottomrule"]))
    blocks += [rf"\noindent{{\footnotesize\emph{{Note:}} {_escaped(note)}\par}}" for note in report.notes]
    return "\n".join([r"\begingroup\small\setlength{\tabcolsep}{3pt}", *blocks, r"\endgroup"])


def _tabular(columns: str, lines: Sequence[str]) -> str:
    opening = rf"\noindent\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}{columns}@{{}}}}"
    return "\n".join([opening, *lines, r"\end{tabular*}\par"])


def _paragraph(text: str, share: float) -> str:
    return rf"\parbox[t]{{{share}\linewidth}}{{{_RAGGED}{_escaped(text)}\strut}}"


def _label(text: str) -> str:
    return _escaped(text) if len(text) < 28 else _paragraph(text, 0.4)


def _escaped(text: str) -> str:
    return _printable(text).translate(_LATEX)


def _number(cell: str) -> str:
    return _escaped(cell).replace("{-}", "$-$")
