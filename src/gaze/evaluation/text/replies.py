"""The part of a reply that is its answer, with its signs spelt out so that they count as words."""

from __future__ import annotations

import re
import unicodedata

from gaze._util.parsing import split_thoughts

_TAG = re.compile(r"</?[a-z_]+>", re.IGNORECASE)
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,2})(?=[^\s*])([^\n]{1,500}?)(?<=\S)\1(?![\w*])")
_MARKUP = re.compile(r"[*`\"{}\[\]$]|\\(?:boxed|text\w*|math\w+)|(?<!\w)['_]|['_](?!\w)")
_SIGNS = [
    (re.compile(pattern, re.IGNORECASE | re.MULTILINE), f" {word} " if word else " ")
    for pattern, word in (
        (r"^>(?= [a-z])|^[-+](?= [a-z]{2})", ""),
        (r"<-{1,2}>|[\u2194\u21d4\u21c4]", "botharrows"),
        (r"-{1,2}>|=>|[\u2192\u21d2\u27f6]", "rightarrow"),
        (r"<-{1,2}(?!\d)|[\u2190\u21d0\u27f5]", "leftarrow"),
        (r"[\u2191\u21d1\u2b06]", "increased"),
        (r"[\u2193\u21d3\u2b07]", "decreased"),
        (
            r">=|[\u2265\u2a7e]|\\geq?\b|\b(?:greater|more) than or equal to\b|\bat least\b",
            "atleast",
        ),
        (r"<=|[\u2264\u2a7d]|\\leq?\b|\bless than or equal to\b|\bat most\b", "atmost"),
        (r">|\b(?:greater|more) than\b", "morethan"),
        (r"<|\bless than\b", "lessthan"),
        (r"!=|\u2260", "unequal"),
        (r"\u00b1|\+/-", "plusminus"),
        (r"(?<=t2)(?: ?\*|[ -]?star\b)", "star"),
        (r"\+(?:ve\b)?(?!\d)", "positive"),
        (
            r"(?<=[\w(])-(?:ve\b|(?=$|[/,;.)]| (?!and |or |to )))|\A-\Z|(?<=\w )-(?:ve\b|\Z)",
            "negative",
        ),
    )
]
_LEAD = r"(?:^|[.!?\n,;:]|\b(?:but|so|and)\b)[ #-]{0,6}"
_FILLER = (
    r"(?:(?:so|thus|therefore|hence|overall|actually|the|my|final|correct|best|right|most|likely"
    r"|i think|i believe|that) ){0,6}"
)
_STATES = re.compile(
    rf"{_LEAD}{_FILLER}(?:answers? ?(?:(?:is|are|would be|should be|must be)\b ?:?|[:=])"
    r"|(?:final|correct|best|my) (?:options?|choices?) ?(?:(?:is|are)\b ?:?|[:=])"
    r"|i(?: will| would|'ll|'d)? (?:choose|pick|select|go with)\b ?:?)|\bfinal answer ?:",
    re.IGNORECASE,
)
_IN_A_SENTENCE = re.compile(r"(?<=\w )the (?:(?:final|correct|best) )?answer is\b", re.IGNORECASE)
_NOT_OWN = re.compile(
    r"\b(?:if|whether|unless|not|doubt\w*|unlikely|thought|might|may|could|would|assum\w+|suppos\w+"
    r"|says?|claims?|what|why|where|which)\b|n['\u2019]t\b",
    re.IGNORECASE,
)
_OFFERS = re.compile(
    rf"{_LEAD}{_FILLER}(?:options?|choices?) ?(?:(?:is|are)\b ?:?|[:=])", re.IGNORECASE
)
_ENCLOSED = re.compile(
    r"<answer>((?:(?!</?answer>).){0,2000})(?:</answer>|\Z)"
    r"|\\boxed ?\{((?:[^{}]|\{[^{}]{0,200}\}){0,500})\}",
    re.IGNORECASE | re.DOTALL,
)


def spoken(reply: str) -> str:
    """A reply without its thinking."""
    return split_thoughts(reply)[1]


def spelled(text: str) -> str:
    """A text without markup, and with a word for each sign."""
    text = _TAG.sub(" ", unicodedata.normalize("NFKC", text).replace("\u2212", "-"))
    text = _EMPHASIS.sub(r"\2", text).strip()
    for pattern, word in _SIGNS:
        text = pattern.sub(word, text)
    return re.sub(r"[^\S\n]+", " ", _MARKUP.sub(" ", text)).strip() or text


def stated(reply: str) -> str:
    """The last answer that a reply states, or all of it if it marks none."""
    return statement_of(reply)[0]


def statement_of(reply: str) -> tuple[str, bool]:
    """What `stated` gives, and whether the reply marked it as its answer."""
    reply = spoken(reply)
    enclosed = [each for each in _ENCLOSED.finditer(reply) if (each[1] or each[2] or "").strip()]
    if enclosed:
        last = enclosed[-1]
        if later := _after(_STATES, spelled(reply[last.end() :])):
            return later, True
        return stated(last[1] or last[2]), True
    text = _IN_A_SENTENCE.sub(_as_own_clause, spelled(reply))
    marked = _after(_STATES, text) or _after(_OFFERS, text)
    return marked or text, bool(marked)


def _as_own_clause(found: re.Match[str]) -> str:
    """An answer is stated by "on reflection the answer is C", and not by "if the answer is C"."""
    before = found.string[max(0, found.start() - 100) : found.start()]
    clause = re.split(r"[.!?\n,;:]", before)[-1]
    return found[0] if _NOT_OWN.search(clause) else f"; {found[0]}"


def _after(marker: re.Pattern[str], text: str) -> str:
    ends = [found.end() for found in marker.finditer(text)]
    return next(filter(None, (text[end:].strip() for end in reversed(ends))), "")
