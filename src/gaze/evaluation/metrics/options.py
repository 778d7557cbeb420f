"""Reading a reply to a closed question: yes or no, or options by letter or by text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from string import ascii_lowercase

from gaze.evaluation.metrics.negation import signed_terms
from gaze.evaluation.metrics.text import fold, terms, words

VERDICTS = frozenset({"yes", "no", "maybe"})
_MARKUP = re.compile(r"[*`\"{}\[\]$]|\\(?:boxed|text)|</?[a-z_]+>|(?<!\w)['_]|['_](?!\w)")
_MARKER = re.compile(
    r"(?:^|[.!\n,]) {0,4}(?:(?:so|thus|therefore|the|my|final|correct|best) ){0,4}"
    r"(?:answers?|options?|choices?) ?(?:(?:is|are)\b ?:?|[:=])",
    re.IGNORECASE,
)
_NO_VERDICT = re.compile(
    r"^no (?:idea|clue|way|answer|comment|opinion|one|image|information|response|doubt)\b"
    r"|\bnot (?:yes|no|maybe|sure)\b|^(?:yes|no|maybe) or\b"
)
_LETTERED = re.compile(
    r"\s*(?:(?:option|choice) )?\(?([a-z])(?:\s*$|\s*[.:)](?![a-z]\.)"
    r"|\s+[-\u2013\u2014(]|,? because\b)(.*)",
    re.IGNORECASE | re.DOTALL,
)
_SEPARATOR = re.compile(r"[,;\n&]|\band\b")
_CAPITAL = re.compile(r"(?<![\w-])(?!A [a-z]|I [a-z]|I')[A-Z](?![\w-])")


def stated(reply: str) -> str:
    """A reply without its markup, and without what leads up to "Answer:"."""
    text = _MARKUP.sub(" ", reply)
    text = re.sub(r"[^\S\n]+", " ", text).strip()
    if marker := _MARKER.search(text):
        text = text[marker.end() :]
    return text.strip() or reply.strip()


def verdict(reply: str) -> str | None:
    """Yes, no or maybe, if it is the only one of them and opens the reply or stands alone."""
    found = VERDICTS.intersection(words(reply))
    text = fold(stated(reply))
    if len(found) != 1 or _NO_VERDICT.search(text):
        return None
    (word,) = found
    alone = any(words(part) == (word,) for part in re.split(r"[.,;:!\n]|\bso\b", text))
    return word if alone or words(text)[:1] == (word,) else None


def letters(text: str) -> frozenset[int] | None:
    """The options in a text of nothing but letters, such as "A, C" or "['A', 'C']"."""
    found = [w for w in words(text) if w not in {"and", "option", "options", "choice"}]
    if found and "/" not in text and all(len(w) == 1 and w in ascii_lowercase for w in found):
        return frozenset(map(ascii_lowercase.index, found))
    return None


def option_texts(choices: Sequence[str]) -> list[tuple[str, ...]]:
    """The terms of each choice, less its letter if they all come lettered in order."""
    marked = [_LETTERED.match(choice) for choice in choices]
    pairs = zip(marked, ascii_lowercase, strict=False)
    if all(match and match[1].lower() == letter and match[2].strip() for match, letter in pairs):
        return [terms(match[2]) for match in marked if match]
    return [terms(choice) for choice in choices]


def chosen(reply: str, options: Sequence[tuple[str, ...]]) -> frozenset[int] | None:
    """The options that a reply picks. With no texts known, it can pick only by letter."""
    text = stated(reply)
    for exact in (terms(reply), terms(text)):
        if exact and exact in options:
            return frozenset({options.index(exact)})
    picked = letters(text) or _listed(text, options) or _explained(text, options)
    return picked if picked and max(picked) < (len(options) or len(ascii_lowercase)) else None


def _listed(text: str, options: Sequence[tuple[str, ...]]) -> frozenset[int] | None:
    """Options in a list, each as its letter, its text or both."""
    picked = set()
    for part in filter(str.strip, _SEPARATOR.split(text)):
        if terms(part) in options:
            picked.add(options.index(terms(part)))
            continue
        if not (match := _LETTERED.match(part)):
            return None
        index, rest = ascii_lowercase.find(match[1].lower()), terms(match[2])
        if rest and (rest not in options[index : index + 1] if options else _others(match)):
            return None
        picked.add(index)
    return frozenset(picked) if -1 not in picked else None


def _explained(text: str, options: Sequence[tuple[str, ...]]) -> frozenset[int] | None:
    """The one option in a sentence that points to no other."""
    if options and VERDICTS.issuperset(" ".join(option) for option in options):
        word = verdict(text)
        return frozenset({options.index((word,))}) if word and (word,) in options else None
    mentioned = _mentioned(text, options)
    if match := _LETTERED.match(text):
        index = ascii_lowercase.find(match[1].lower())
        return None if index < 0 or _others(match) or mentioned - {index} else frozenset({index})
    hedged = "or" in words(text) and not any("or" in options[index] for index in mentioned)
    return mentioned if len(mentioned) == 1 and not hedged else None


def _others(match: re.Match[str]) -> bool:
    """Whether another option's letter follows the first."""
    others = _CAPITAL.findall(match[2]) + re.findall(r"\bor \(?([a-z])(?:[.)]|$)", match[2])
    return any(letter.upper() != match[1].upper() for letter in others)


def _mentioned(text: str, options: Sequence[tuple[str, ...]]) -> frozenset[int]:
    """The options that a text affirms. One that lies inside a longer one does not count."""
    found, mentioned = _spelled(text), set()
    for index in sorted(range(len(options)), key=lambda n: -len(options[n])):
        if options[index] and (phrase := _spelled(" ".join(options[index]))) in found:
            mentioned.add(index)
            found = found.replace(phrase, " | ")
    return frozenset(mentioned)


def _spelled(text: str) -> str:
    return "".join(f" {'~' * denied}{word} " for word, denied in signed_terms(text))


def without_thinking(text):
    return text
