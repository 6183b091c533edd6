"""Dates as people write them. A column is read only if its cells allow a single reading."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, time
from functools import partial

from .._input.values import plain

_WORD, _GAP = r"[^\W\d_]{3,9}", r"(?:st|nd|rd|th)?(?:[-/]|[.,]? |\.)"
_DAY = r"(?:[0-2]?[0-9]|3[01])"
_SPELLINGS = (
    rf"[0-9]{{4}}(?:[-/.]{_DAY}[-/.][0-9][0-9]?|[-/ ]{_WORD}[-/ ]{_DAY})",
    rf"{_DAY}[-/.]{_DAY}[-/.][0-9]{{4}}",
    rf"{_DAY}(?:/{_DAY}/|[-.][0-3][0-9][-.])[0-9]{{2}}",
    rf"(?:{_DAY}{_GAP}{_WORD}|{_WORD}{_GAP}{_DAY}){_GAP}(?:[0-9]{{2}}){{1,2}}",
)
_DATE = re.compile(rf"(?:{_WORD},? )??({'|'.join(_SPELLINGS)})(?:(?:T|,? +)([0-9][0-9]?:.*))?")
_NAMES = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR = "([12][0-9]{3})"
_MONTH = re.compile(rf"{_YEAR}[-/](0[1-9]|1[0-2])|(0?[1-9]/|1[0-2]/|{_NAMES}[- ]){_YEAR}")

Reading = dict[str, datetime | None]


def is_date(text: str, given_format: str | None) -> bool:
    if given_format and _tried(partial(_formatted, given_format), text):
        return True
    return bool(_DATE.fullmatch(text) or _MONTH.fullmatch(text))


def readings(texts: Iterable[str], given_format: str | None) -> list[Reading]:
    """The distinct ways to read the texts that fit the most of them. A misfit maps to None."""

    def read(parse: Callable[[str], datetime]) -> Reading:
        return {text: _tried(parse, text) for text in texts}

    if given_format and any((given := read(partial(_formatted, given_format))).values()):
        return [given]
    if all((iso := read(datetime.fromisoformat)).values()):
        return [iso]
    every = [read(partial(_in_order, order)) for order in ("dmy", "mdy", "ymd")]
    fits = [sum(map(bool, reading.values())) for reading in every]
    best = [reading for reading, n in zip(every, fits, strict=True) if n == max(fits)]
    return [reading for at, reading in enumerate(best) if reading not in best[:at]]


def _tried(parse: Callable[[str], datetime], text: str) -> datetime | None:
    with suppress(ValueError, OverflowError, re.error):
        moment = plain(parse(text))
        assert isinstance(moment, datetime)
        return moment
    return None


def _formatted(given_format: str, text: str) -> datetime:
    return datetime.strptime(text, given_format)


def _in_order(order: str, text: str) -> datetime:
    if month := _MONTH.fullmatch(text):
        return _day(month[1] or month[4], month[2] or month[3][:-1], "1")
    if not (found := _DATE.fullmatch(text)):
        return datetime.fromisoformat(text)
    fields = re.findall(rf"[0-9]+|{_WORD}", found[1])
    # Nobody writes 13 Jan 24 for a day in 2013.
    if order == "ymd" and len(fields[0]) < 4 and not fields[1].isdecimal():
        raise ValueError(text)
    day = _day(*(fields[order.index(part)] for part in "ymd"))
    clock = (found[2] or "00:00").upper().replace(" ", "").replace("UTC", "Z")
    if clock.endswith(("AM", "PM")):
        hour = datetime.strptime(clock, "%I:%M:%S%p" if clock.count(":") > 1 else "%I:%M%p").time()
    else:
        hour = time.fromisoformat("0" * (clock[1] == ":") + clock)
    return datetime.combine(day, hour)


def _day(year: str, month: str, day: str) -> datetime:
    form = f"{'%Y' if len(year) > 2 else '%y'} {'%m' if month.isdecimal() else '%b'} %d"
    return datetime.strptime(f"{year} {month[:3]} {day}", form)
