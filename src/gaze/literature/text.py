"""Making untrusted text plain, and picking the words that are worth searching for."""

import html
import re
import unicodedata

from gaze.core.util.data_files import read_data

VOCABULARY = read_data(__file__, "vocabulary.toml")

_INVISIBLE = re.compile(
    r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u202a-\u202e\u2066-\u2069\ud800-\udfff"
    r"\ufeff\U000e0000-\U000e007f]"
)
# Captions hold comparisons such as "p<0.05" and "a<b and c>d", which are not tags.
_TAG = re.compile(
    r"</?([a-z][\w:-]*)(?:\s+[\w:-]+="
    # The group is atomic, or each attribute would double the work on a tag that never closes.
    r"""(?>(?:"[^"<]*"|'[^'<]*')(?=\s|/?>)|[^\s<>]+))*\s*/?>""",
    re.IGNORECASE,
)
_BLOCKS = frozenset({"p", "br", "div", "li", "tr", "td", "title"})
_STOPWORDS = frozenset(VOCABULARY["stop_words"])


def plain(text: str) -> str:
    """Return text as one line, with no control or invisible characters."""
    if not text.isprintable():
        text = _INVISIBLE.sub("", text)
    return " ".join(text.split())


def from_html(markup: str) -> str:
    text = _TAG.sub(lambda tag: " " if tag[1].lower() in _BLOCKS else "", markup)
    return plain(html.unescape(text))


def keywords(query: str, word: str = r"[^\W_]+") -> list[str]:
    """Return a query's distinct words in order, without stop words unless there are no others."""
    words = list(dict.fromkeys(re.findall(word, unicodedata.normalize("NFC", query).lower())))
    return [each for each in words if each not in _STOPWORDS] or words
