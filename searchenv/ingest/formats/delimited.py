"""CSV and TSV. The separator and the header are found from the first lines; a ragged row is an error."""

import csv
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice, tee
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from searchenv.core.errors import DataError
from searchenv.ingest import log
from searchenv.ingest.formats.columns import Cells, Row, is_known, plain_name
from searchenv.ingest.formats.literals import spelled
from searchenv.ingest.formats.nested import steps_of
from searchenv.ingest.formats.streams import MAX_CHARS, at_line, peek_text, read_lines, unix_lines

SEPARATORS = "\t,;|"
HEADER_LINES = 20  # a spreadsheet's title and notes may come first

_DECORATION = re.compile(r"(```\w*|sep=.|\x1a)?\s*")


class Layout(NamedTuple):
    separator: str
    names: list[str]
    header_line: int  # 0 where there is no header
    certain: bool  # whether this is a table whatever its file is called


def layout_of(path: Path, encoding: str | None, given: Mapping[str, str]) -> Layout:
    start = enumerate(peek_text(path, encoding).split("\n")[:HEADER_LINES], 1)
    lines = {number: line for number, line in start if not _DECORATION.fullmatch(line)}
    if not lines:
        return Layout(",", [], 0, False)
    chosen = list(map(plain_name, given.values()))
    if any(map(str.isdigit, chosen)):
        return _without_known_header(lines, numbered=True)
    chosen += [plain_name(steps_of(name)[0]) for name in given.values()]
    for number, line in lines.items():
        separator, names = _split(line)
        known = sum(is_known(name) or plain_name(name) in chosen for name in names)
        above = [sum(map(bool, _split(lines[each], separator)[1])) for each in lines if each < number]
        only_notes = len(names) > 1 and (known > 1 or all(filled < len(names) for filled in above))
        if known and max(map(len, names)) < 80 and (not above or only_notes):
            below = [len(_split(lines[each], separator)[1]) for each in lines if each > number]
            return Layout(separator, names, number, known > 1 and not above and below[:1] == [len(names)])
    return _without_known_header(lines, numbered=False)


def delimited_rows(path: Path, encoding: str | None, given: Mapping[str, str]) -> Iterator[tuple[str, Row]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARS))
    layout = layout_of(path, encoding, given)
    (lines,) = tee(enumerate(read_lines(path, encoding), 1), 1)  # so that a further `tee` can look ahead
    names = layout.names
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise DataError(f"{at_line(path, layout.header_line)}: two columns are named {repeated[0]!r}")
    above = list(islice(lines, layout.header_line))[:-1]
    if not all(_DECORATION.fullmatch(line) for _, line in above):
        log.warning("%s: the header; the lines above it were left out", at_line(path, layout.header_line))
    for number, line in lines:
        place = at_line(path, number)
        if _DECORATION.fullmatch(line):
            continue
        try:
            cells = [unix_lines(cell.strip()) for cell in _record(line, lines, layout)]
        except csv.Error as error:
            raise DataError(
                f"{place}: a quote is not closed, or not doubled inside a field ({error})"
            ) from None
        if not any(cells) or (layout.header_line and [cells[0].lstrip("\ufeff"), *cells[1:]] == names):
            continue
        if not layout.header_line and layout.separator == "\t" and names == ["id", "text"]:
            cells[1:] = ["\t".join(cells[1:]).strip()] if cells[1:] else []  # only the first tab separates
        if any(cells[len(names) :]):
            raise DataError(
                f"{place}: {len(cells)} fields where the first row has {len(names)}; "
                f"quote any field that holds {layout.separator!r}"
            )
        row = Cells(zip(names, cells, strict=False))
        row.pop("", None)  # a data frame's index, or a spreadsheet's stray column
        yield place, row


def _without_known_header(lines: Mapping[int, str], *, numbered: bool) -> Layout:
    separator = max(SEPARATORS, key=lambda each: sum(each in line for line in lines.values()))
    if not numbered and (layout := _layout_of_answers(list(lines.values()))):
        return layout
    rows = [_split(line.rstrip(separator + " "), separator)[1] or [""] for line in lines.values()]
    width, first = mode(map(len, rows)), rows[0]
    if not numbered and _is_header(first, rows[1:], separator):
        return Layout(separator, first, min(lines), False)
    if not numbered and width == 2 and not _are_questions(rows, separator) and not _end_in_ids(rows):
        names = ["id", "text"]
    elif not numbered and len(first) == 4 and first[1].startswith("http"):  # MS MARCO's documents
        names = ["id", "url", "title", "text"]
    else:
        return Layout(separator, [str(number + 1) for number in range(max(map(len, rows)))], 0, False)
    certain = len(rows) > 1 and all(re.match(r"\S+\t", line) for line in lines.values())
    return Layout(separator, names, 0, certain)


def _layout_of_answers(lines: list[str]) -> Layout | None:
    """DPR's files have a question and a list of answers, and quote either where it needs it."""
    for separator in SEPARATORS:
        layout = Layout(separator, ["question", "answers"], 0, False)
        rows, (rest,) = [], tee(enumerate(line.rstrip(separator + " ") + "\n" for line in lines), 1)
        with suppress(csv.Error):
            for _, line in rest:
                rows.append(_record(line, rest, layout))
        for at, names in [(1, layout.names), (0, layout.names[::-1])]:
            if rows and all(len(row) == 2 and isinstance(spelled(row[at]), list) for row in rows):
                return layout._replace(names=names)
    return None


def _is_header(first: list[str], rest: list[list[str]], separator: str) -> bool:
    """For names that we do not know. Data has a digit in its id, or a space in its text."""
    if len(first) > 1 and re.fullmatch(r"(\D+)\d(,\1\d+)+", ",".join(first)):  # such as col1,col2
        return not all(re.fullmatch(r"(\D+)\d+(,\1\d+)+", ",".join(row)) for row in rest)
    if re.search(r"\d", first[0]):
        return False
    has_text = separator == "\t" and len(first) == 2 and " " in first[1]
    looks_like_names = all(name.istitle() and len(name) < 40 for name in first)
    return not has_text or (looks_like_names and all(re.search(r"\d", row[0]) for row in rest))


def _are_questions(rows: list[list[str]], separator: str) -> bool:
    """Whether what would be taken for ids are mostly questions, or their words up to a comma."""
    ends = (row[0 if separator == "\t" else -1] for row in rows if " " in row[0])
    return 2 * sum(end.endswith("?") for end in ends) > len(rows)


def _end_in_ids(rows: list[list[str]]) -> bool:
    """Whether the text comes first and its id second."""
    return all(row[0].count(" ") > 2 and re.fullmatch(r"\S*\d\S*", row[-1]) for row in rows)


def _split(line: str, separators: str = SEPARATORS) -> tuple[str, list[str]]:
    """A tab wins, since text holds commas; otherwise the separator that gives the most cells."""
    if "\t" in separators and "\t" in line:
        return "\t", [cell.strip().strip('"') for cell in line.split("\t")]
    splits = [(each, next(csv.reader([line], delimiter=each, skipinitialspace=True))) for each in separators]
    separator, cells = max(reversed(splits), key=lambda split: (len(split[1]), split[0] == ","))
    return separator, [cell.strip() for cell in cells]


def _record(line: str, lines: Iterator[tuple[int, str]], layout: Layout) -> list[str]:
    """The cells of the record that starts at `line`. A quoted field may go on over more `lines`."""

    def quoted(text: Iterator[str]) -> list[str]:
        return next(csv.reader(text, delimiter=layout.separator, skipinitialspace=True, strict=True))

    cells, width = line.split(layout.separator), len(layout.names)
    if width == 1 and not line.startswith('"'):
        return [line]
    if '"' not in line:
        return cells
    onward = chain([line], (text for _, text in lines))
    if layout.separator != "\t":
        return quoted(onward)
    # Some TSV quotes its fields and some, like MS MARCO, does not: a quote counts only where it fits.
    try:
        parsed = quoted(iter([line]))
    except csv.Error as error:
        _, ahead = tee(lines)
        following = next((text for _, text in ahead if text.strip()), None)
        whole = len(cells) >= width and (following is None or following.count("\t") >= width - 1)
        return cells if whole or "end of data" not in str(error) else quoted(onward)
    quotes_a_list = cells[-1].startswith('"[') and isinstance(spelled(parsed[-1]), list)
    written_quoted = layout.header_line or '""' in line or line.startswith('"') or len(cells) > width
    written_quoted = written_quoted or quotes_a_list
    return parsed if written_quoted and len(parsed) >= min(width, len(cells)) else cells
