"""This module finds the answer in a reply, by the wordings in `data/replies.toml`."""

import re
import unicodedata

from gaze.core.util.parsing import split_thoughts
from gaze.scoring.text.negation import DOUBTS_MARKER
from gaze.scoring.text.tables import Rewrites, any_of, phrases_in, read_table
from gaze.scoring.text.words import Synonyms, terms, words

_TAG = re.compile(r"</?[a-z_]+>", re.IGNORECASE)
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,2})(?=[^\s*])([^\n]{1,500}?)(?<=\S)\1(?![\w*])")
_MARKUP = re.compile(r"[*`\"{}\[\]$]|\\(?:boxed|text\w*|math\w+)|(?<!\w)['_]|['_](?!\w)")
_ENCLOSED = re.compile(
    r"<answer>((?:(?!</?answer>).){0,2000})(?:</answer>|\Z)"
    r"|\\boxed ?\{((?:[^{}]|\{[^{}]{0,200}\}){0,500})\}",
    re.IGNORECASE | re.DOTALL,
)

_TABLE = read_table("replies")
OPTION_WORDINGS = _TABLE["options"]
_spell_signs = Rewrites(_TABLE["signs"], re.IGNORECASE | re.MULTILINE)
_MARKERS = _TABLE["markers"]
_OPENING = f"{_MARKERS['clause_start']}(?:{any_of(phrases_in(_MARKERS['lead_ins']))} ){{0,6}}"
_STRONG_MARKER = re.compile(f"(?i){_OPENING}{any_of(_MARKERS['strong'])}|{_MARKERS['anywhere']}")
_WEAK_MARKER = re.compile(f"(?i){_OPENING}{_MARKERS['weak']}")
_MID_CLAUSE_MARKER = re.compile(f"(?i){_MARKERS['mid_clause']}")
_LEAD_IN = re.compile(_TABLE["free_text"]["lead_in"])
_SYNONYMS = Synonyms.of(_TABLE["free_text"]["synonyms"])


def without_thinking(reply: str) -> str:
    return split_thoughts(reply)[1]


def plain_text(text: str) -> str:
    """Remove markup, and write each sign as a word so that it counts in a comparison."""
    text = _TAG.sub(" ", unicodedata.normalize("NFKC", text).replace("\u2212", "-"))
    text = _spell_signs(_EMPHASIS.sub(r"\2", text).strip())
    return re.sub(r"[^\S\n]+", " ", _MARKUP.sub(" ", text)).strip() or text


def stated_answer(reply: str) -> str:
    """Return the last answer that a reply marks as such, or all of it if it marks none."""
    return find_answer(reply)[0]


def find_answer(reply: str) -> tuple[str, bool]:
    """Return a reply's answer, and whether the reply marked it as its answer."""
    reply = without_thinking(reply)
    enclosed = [each for each in _ENCLOSED.finditer(reply) if (each[1] or each[2] or "").strip()]
    if enclosed:
        last = enclosed[-1]
        if later := _text_after(_STRONG_MARKER, plain_text(reply[last.end() :])):
            return later, True
        return stated_answer(last[1] or last[2]), True
    text = _MID_CLAUSE_MARKER.sub(_as_own_clause, plain_text(reply))
    marked = _text_after(_STRONG_MARKER, text) or _text_after(_WEAK_MARKER, text)
    return marked or text, bool(marked)


def free_text_label(text: str) -> str:
    """Return a label that two wordings of a short answer share."""
    found = _LEAD_IN.sub("", " ".join(words(text)))
    return " ".join(word for word in _SYNONYMS(terms(found)) if word != "the") or found


def _as_own_clause(found: re.Match[str]) -> str:
    """Start a clause at the marker in "on reflection the answer is C", unless it is doubted."""
    before = found.string[max(0, found.start() - 100) : found.start()]
    clause = re.split(r"[.!?\n,;:]", before)[-1]
    return found[0] if DOUBTS_MARKER.search(clause) else f"; {found[0]}"


def _text_after(marker: re.Pattern[str], text: str) -> str:
    """Return what follows the last marker that has anything after it."""
    ends = [found.end() for found in marker.finditer(text)]
    return next(filter(None, (text[end:].strip() for end in reversed(ends))), "")
