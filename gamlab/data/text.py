"""Faults that spreadsheets leave in columns of text."""

import re
from collections import defaultdict
from collections.abc import Sequence

from gamlab.data.values import Level, listing
from gamlab.errors import DataError, warn

_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_DRESSED_NUMBER = re.compile(r"[-+−(<>]?\s?[$€£¥]?\s?-?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[%$€£¥)]?")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")
_DATE = re.compile(r"(\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4})([ T]\d.*)?")
_MISSING = frozenset(
    ["", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "nan", "null", "<na>", "#n/a", "#na"]
    + ["#div/0!", "#value!", "#ref!", "#num!", "#null!"]
)
_INSPECTED = 20000


def refuse_disguised(name: str, levels: Sequence[Level]) -> None:
    """Refuse text that mostly spells numbers or dates, which would get a coefficient for each value."""
    texts = [str(level) for level in levels[:_INSPECTED]]
    present = [text.strip() for text in texts if text.strip().lower() not in _MISSING]
    remedy = f"If its values are categories, write C({name if name.isidentifier() else f'`{name}`'})."
    if 2 * sum(bool(_DATE.fullmatch(text)) for text in present) > len(present):
        raise DataError(
            f"Column {name!r} holds dates as text: {listing(texts, 3)}. "
            f"Convert it with pandas.to_datetime. {remedy}"
        )
    if 2 * sum(bool(_DRESSED_NUMBER.fullmatch(text)) for text in present) > len(present):
        offending = [text for text in texts if not _PLAIN_NUMBER.fullmatch(text.strip())]
        offending.sort(key=lambda text: bool(_DRESSED_NUMBER.fullmatch(text.strip())))
        raise DataError(
            f"Column {name!r} holds numbers as text: {listing(offending or texts)}. Convert it with "
            f"pandas.to_numeric, or read the file with decimal=, thousands= or na_values=. {remedy}"
        )


def spell_fractions(levels: Sequence[Level]) -> bool:
    """Whether most levels are text such as "1.25", which is far likelier a measurement than a label."""
    texts = [level.strip() for level in levels[:_INSPECTED] if isinstance(level, str)]
    return 2 * sum(bool(_FRACTION.fullmatch(text)) for text in texts) > len(levels[:_INSPECTED])


def warn_of_misspellings(name: str, levels: Sequence[Level]) -> None:
    """Warn of levels that are probably one level, or probably missing values."""
    spellings = defaultdict(list)
    for level in levels:
        if isinstance(level, str):
            spellings[level.strip().casefold()].append(level)
    if alike := [level for group in spellings.values() if len(group) > 1 for level in group]:
        warn(
            f"Column {name!r} has levels that differ only in case or outer spaces: {listing(alike)}. "
            "They are kept apart; to merge them, use .str.strip().str.lower()."
        )
    if blank := [level for key, group in spellings.items() if key in _MISSING for level in group]:
        warn(
            f"Column {name!r} has levels that look like missing values: {listing(blank)}. "
            "They are kept as levels; to drop their rows, replace them with None."
        )
