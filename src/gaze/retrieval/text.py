"""Untrusted text: making it plain, and picking the words that are worth searching for."""

from __future__ import annotations

import html
import re
import unicodedata

_INVISIBLE = re.compile(
    r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u202a-\u202e\u2066-\u2069\ud800-\udfff"
    r"\ufeff\U000e0000-\U000e007f]"
)
# Captions hold comparisons such as "p<0.05" and "a<b and c>d", which are not tags.
_TAG = re.compile(
    r"</?([a-z][\w:-]*)(?:\s+[\w:-]+="
    # A value is read in one way only, or each would double the work on a tag that never closes.
    r"""(?>(?:"[^"<]*"|'[^'<]*')(?=\s|/?>)|[^\s<>]+))*\s*/?>""",
    re.IGNORECASE,
)
_BLOCKS = frozenset({"p", "br", "div", "li", "tr", "td", "title"})
_STOPWORDS = frozenset(
    re.findall(
        r"\w+",
        """a about after an and any are as at be been before being between both but by can could
        did do does during for from had has have how if in into is it its may might no nor not of
        on or our should so such than that the their them then there these they this those through
        to versus vs was we were what when where whether which while who why will with within
        without would""",
    )
)


def plain(text: str) -> str:
    """One line, with no control or invisible characters."""
    if not text.isprintable():
        text = _INVISIBLE.sub("", text)
    return " ".join(text.split())


def from_html(markup: str) -> str:
    text = _TAG.sub(lambda tag: " " if tag[1].lower() in _BLOCKS else "", markup)
    return plain(html.unescape(text))


def keywords(query: str, word: str = r"[^\W_]+") -> list[str]:
    """A query's words in order, once each, without stop words unless there are no others."""
    words = list(dict.fromkeys(re.findall(word, unicodedata.normalize("NFC", query).lower())))
    return [each for each in words if each not in _STOPWORDS] or words
