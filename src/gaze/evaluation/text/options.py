"""Reading a reply to a closed question: yes or no, or options by letter or by text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from string import ascii_lowercase

from gaze.evaluation.text.negation import signed_terms
from gaze.evaluation.text.replies import spelled, spoken, stated, statement_of
from gaze.evaluation.text.words import fold, terms, words

VERDICTS = frozenset({"yes", "no", "maybe"})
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
_NAMED_LETTER = re.compile(
    r"\b(?:is|be|option|choice|with|say|so|favou?r) \(?([A-Z])(?![\w'-]| [a-z])"
)
_GOES_ON = (("or",), ("and",))
_CLAUSE_END = re.compile(r"[.,;:!?\n]|\bso\b")
_SENTENCE_END = re.compile(r"\n|(?<=[.!]) ")
_REASON = re.compile(r",? (?:because|since|given that)\b|, as\b(?! well| is\b| are\b)")
_TAKEN_BACK = re.compile(
    r"\b(?:but|however|actually|instead|also|alternatively|otherwise)\b|[,;] ?or\b"
)
_PART = re.compile(r"\w(?:(?!\b(?:but|however|although|whereas|while|unlike)\b)[^.;:!?\n,])*")
_IN_PASSING = re.compile(
    r"\b(?:resembl|mimic|simulat|consider|initial|differential|possib|alternativ|tempting|wonder"
    r"|(?:at first|could|might|may|would|unlike|although|if|whether|less likely|wrong|incorrect"
    r"|crossed|thought|usually|typically|doubt)\b)"
)
_OVERTURNED = re.compile(
    r"\b(?:but|however)\b.{0,80}\b(?:actually|instead|rather|not|favou?r|it is)\b"
)


def verdict(reply: str) -> str | None:
    """Yes, no or maybe, if it is the only one given and opens the answer or stands alone."""
    text = fold(stated(reply))
    if len(found := verdicts_in(text)) != 1 or _NO_VERDICT.search(text):
        return None
    (word,) = found
    alone = any(words(part) == (word,) for part in _CLAUSE_END.split(text))
    return word if alone or words(text)[:1] == (word,) else None


def verdicts_in(text: str) -> frozenset[str]:
    """The "no" of "with no lesion" is not one, unless it opens the text."""
    found = set(words(text)[:1])
    for clause in map(words, _CLAUSE_END.split(fold(text))):
        following = zip(clause, (*clause[1:], "or"), strict=False)
        found |= {word for word, after in following if word == "yes" or after in ("or", "and")}
    return VERDICTS.intersection(found)


def letters(text: str) -> frozenset[int] | None:
    """The options in a text of nothing but letters, such as "A, C" or "['A', 'C']"."""
    found = [w for w in words(text) if w not in {"and", "option", "options", "choice"}]
    if found and "/" not in text and all(len(w) == 1 and w in ascii_lowercase for w in found):
        return frozenset(map(ascii_lowercase.index, found))
    return None


def option_texts(choices: Sequence[str]) -> list[tuple[str, ...]]:
    """The terms of each choice, less its letter if they all come lettered in order."""
    choices = list(map(spelled, choices))
    marked = [_LETTERED.match(choice) for choice in choices]
    pairs = zip(marked, ascii_lowercase, strict=False)
    if all(match and match[1].lower() == letter and match[2].strip() for match, letter in pairs):
        return [terms(match[2]) for match in marked if match]
    return [terms(choice) for choice in choices]


def chosen(reply: str, options: Sequence[tuple[str, ...]]) -> frozenset[int] | None:
    """The options that a reply picks. With no texts known, it can pick only by letter."""
    text, marked = statement_of(reply)
    if marked and (whole := terms(spelled(spoken(reply)))) in options:
        return frozenset({options.index(whole)})
    if marked and terms(text) not in options:
        # Reasons may follow a stated answer, and speak of other options.
        for end in _SENTENCE_END.finditer(text[:500]):
            rest = _SENTENCE_END.split(text[end.end() :].strip())[0]
            is_more = letters(rest) or _listed(rest, options) or words(rest)[:1] in _GOES_ON
            if not is_more and (picked := _picked(text[: end.start()], options)):
                return picked
    return _picked(text, options)


def _before_reason(text: str, options: Sequence[tuple[str, ...]]) -> frozenset[int] | None:
    """The options in "B, as A would not enhance", whose reason may speak of others."""
    if not (reason := _REASON.search(text[:500])):
        return None
    rest = fold(text[reason.end() :]).strip()
    if _SENTENCE_END.search(rest) or _TAKEN_BACK.search(rest):
        return None
    return _listed(text[: reason.start()], options)


def _picked(text: str, options: Sequence[tuple[str, ...]]) -> frozenset[int] | None:
    if (exact := terms(text)) and exact in options:
        return frozenset(index for index, option in enumerate(options) if option == exact)
    picked = letters(text) or _listed(text, options) or _explained(text, options)
    picked = picked or _before_reason(text, options)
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
    named = {ascii_lowercase.find(each.lower()) for each in _NAMED_LETTER.findall(text)}
    hedged |= bool(
        named.intersection(range(len(options))) - mentioned or _OVERTURNED.search(fold(text))
    )
    return mentioned if len(mentioned) == 1 and not hedged else None


def _others(match: re.Match[str]) -> bool:
    """Whether another option's letter follows the first."""
    others = _CAPITAL.findall(match[2]) + re.findall(r"\bor \(?([a-z])(?:[.)]|$)", match[2])
    return any(letter.upper() != match[1].upper() for letter in others)


def _mentioned(text: str, options: Sequence[tuple[str, ...]]) -> frozenset[int]:
    """The options that a text affirms. One that lies inside a longer one does not count."""
    affirmed = fold(text)
    if not any(_IN_PASSING.search(" ".join(option)) for option in options):
        affirmed = _PART.sub(lambda part: "" if _IN_PASSING.search(part[0]) else part[0], affirmed)
    found, mentioned = _signed(affirmed), set()
    for index in sorted(range(len(options)), key=lambda n: -len(options[n])):
        if options[index] and (phrase := _signed(" ".join(options[index]))) in found:
            mentioned.add(index)
            found = found.replace(phrase, " | ")
    return frozenset(mentioned)


def _signed(text: str) -> str:
    return "".join(f" {'~' * denied}{word} " for word, denied in signed_terms(text))
