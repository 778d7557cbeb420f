"""A publication date may be as vague as "1998 Dec-1999 Jan" or "Spring 2004".

A vague date stands for its last possible day, so that a cut-off never lets a later paper through.
"""

import re

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NUMERIC = re.compile(r"(\d{4})(?:[-/ ](\d\d?)(?:[-/ ](\d\d?))?|(\d\d)(\d\d))(?:[T ]\d\d:.*)?")


def read_date(text: str) -> str:
    """Return as much of `YYYY-MM-DD` as is certain, or an empty text if there is no year."""
    text = text.strip()
    if match := _NUMERIC.fullmatch(text):
        year, month, day = match[1], int(match[2] or match[4]), int(match[3] or match[5] or 0)
    elif years := re.findall(r"\b(?:1[5-9]|2\d)\d\d\b", text):
        year = max(years)
        rest = text.rpartition(year)[2].lower()
        months = [_MONTHS.index(name) + 1 for name in re.findall("|".join(_MONTHS), rest)]
        if not months:
            return str(year)
        if months[-1] < months[0]:  # "1998 Dec-Jan" ends in 1999
            year = str(int(year) + 1)
        last = re.search(r"\b(\d\d?)$", rest)
        month, day = months[-1], int(last[1]) if last else 0
    else:
        return ""
    if not 1 <= month <= 12:
        return str(year)
    return f"{year}-{month:02}-{day:02}" if 1 <= day <= 31 else f"{year}-{month:02}"


def last_day(date: str) -> str:
    """Return text that sorts as the last day that a date from `read_date` may mean."""
    return date + "9999-12-31"[len(date) :]


def earliest(*texts: str) -> str:
    """Return the earliest of some dates, as a paper is often online months before its issue."""
    return min(map(read_date, texts), key=last_day)
