"""This module reads a reply to a closed question: yes or no, or options by letter or text."""

import re
from collections.abc import Sequence
from string import ascii_lowercase

from gaze.scoring.text import negation, replies
from gaze.scoring.text.findings import Finding, likeness
from gaze.scoring.text.merging import findings_of
from gaze.scoring.text.words import fold, terms, words

VERDICTS = frozenset({"yes", "no", "maybe"})
_BESIDE_LETTERS = frozenset(replies.OPTION_WORDINGS["beside_letters"])
_OPENING_LETTER = re.compile(replies.OPTION_WORDINGS["opening_letter"], re.IGNORECASE | re.DOTALL)
_NAMED_LETTER = re.compile(replies.OPTION_WORDINGS["named_letter"])
_REASON = re.compile(replies.OPTION_WORDINGS["reason"])
_NO_BEFORE_NOUN = re.compile(replies.OPTION_WORDINGS["no_before_noun"])
_LABELLED_NO = re.compile(replies.OPTION_WORDINGS["labelled_no"])
_LONE_CAPITAL = re.compile(r"(?<![\w-])(?!A [a-z]|I [a-z]|I')[A-Z](?![\w-])")
_SEPARATOR = re.compile(r"[,;\n&]|\band\b")
_CLAUSE_END = re.compile(r"[.,;:!?\n]|\b(?:so|but)\b")
_SENTENCE_END = re.compile(r"\n|(?<=[.!]) ")

Options = Sequence[tuple[str, ...]]
"""Each option is given as its terms. There are none if the question lists its options itself."""


def verdict(reply: str, question: str = "") -> str | None:
    """Return yes, no or maybe, if a reply gives only that one, at its start or as a clause.

    A reply such as "no effusion is seen" has no such word, and is read by what it states.
    """
    stated = replies.stated_answer(reply)
    text = fold(stated)
    if len(found := verdicts_in(text)) > 1 or negation.NO_VERDICT.search(text):
        return None
    clauses = [words(part) for part in _CLAUSE_END.split(_LABELLED_NO.sub(" ", text))]
    for word in found:
        if (word,) in clauses or words(text)[:1] == (word,):
            return word
    is_denial = words(text)[:1] == ("no",) or _LABELLED_NO.match(text)
    return "no" if is_denial and not found - {"no"} and _denies(stated, question) else None


def _denies(reply: str, question: str) -> bool:
    """Return whether a reply denies what the question asks about, and nowhere affirms it."""
    said = findings_of(reply)
    asked = findings_of(question)
    if any(each.is_absent for each in asked):
        # To "is the heart normal?", the reply "no abnormality" does not mean no.
        return False
    about = [each for each in said if any(_is_about(each, topic) for topic in asked)]
    if not about:
        about = [each for each in said if each.concept.is_disease or not each.is_remark]
        if asked and not any(each.concept.is_any_abnormality for each in about):
            return False
    return bool(about) and all(each.is_absent for each in about)


def _is_about(finding: Finding, topic: Finding) -> bool:
    shares_a_word = bool(finding.concept.core & topic.concept.core - finding.heads)
    return shares_a_word or bool(likeness(finding, topic))


def verdicts_in(text: str) -> frozenset[str]:
    """Return the verdicts that a text gives. The "no" of "no lesion is seen" is not one."""
    text = fold(text)
    found = set() if _NO_BEFORE_NOUN.match(text) else set(words(text)[:1])
    for clause in map(words, _CLAUSE_END.split(text)):
        following = zip(clause, (*clause[1:], "or"), strict=False)
        found |= {word for word, after in following if word == "yes" or after in ("or", "and")}
    return VERDICTS.intersection(found)


def letters(text: str) -> frozenset[int] | None:
    """Return the options in a text of nothing but letters, such as "A, C" or "['A', 'C']"."""
    found = [w for w in words(text) if w not in _BESIDE_LETTERS]
    if found and "/" not in text and all(len(w) == 1 and w in ascii_lowercase for w in found):
        return frozenset(map(ascii_lowercase.index, found))
    return None


def option_texts(choices: Sequence[str]) -> list[tuple[str, ...]]:
    """Return the terms of each choice, without its letter if they all come lettered in order."""
    choices = list(map(replies.plain_text, choices))
    marked = [_OPENING_LETTER.match(choice) for choice in choices]
    pairs = zip(marked, ascii_lowercase, strict=False)
    if all(match and match[1].lower() == letter and match[2].strip() for match, letter in pairs):
        return [terms(match[2]) for match in marked if match]
    return [terms(choice) for choice in choices]


def chosen(reply: str, options: Options, question: str = "") -> frozenset[int] | None:
    """Return the options that a reply picks, or `None` if it picks none or hedges."""
    text, marked = replies.find_answer(reply)
    is_yes_or_no = options and VERDICTS.issuperset(" ".join(option) for option in options)
    if is_yes_or_no and (word := verdict(reply, question)):
        return frozenset({options.index((word,))}) if (word,) in options else None
    if marked and (whole := terms(replies.plain_text(replies.without_thinking(reply)))) in options:
        return frozenset({options.index(whole)})
    if marked and terms(text) not in options:
        # Reasons may follow a stated answer, and speak of other options.
        for end in _SENTENCE_END.finditer(text[:500]):
            rest = _SENTENCE_END.split(text[end.end() :].strip())[0]
            continues = words(rest)[:1] in (("or",), ("and",))
            is_more = continues or letters(rest) or _pick_in_list(rest, options)
            if not is_more and (picked := _pick(text[: end.start()], options)):
                return picked
    return _pick(text, options)


def _pick_before_reason(text: str, options: Options) -> frozenset[int] | None:
    """Read a reply such as "B, as A would not enhance", whose reason may name other options."""
    if not (reason := _REASON.search(text[:500])):
        return None
    rest = fold(text[reason.end() :]).strip()
    if _SENTENCE_END.search(rest) or negation.TAKES_BACK.search(rest):
        return None
    return _pick_in_list(text[: reason.start()], options)


def _pick(text: str, options: Options) -> frozenset[int] | None:
    if (exact := terms(text)) and exact in options:
        return frozenset(index for index, option in enumerate(options) if option == exact)
    picked = letters(text) or _pick_in_list(text, options) or _pick_in_sentence(text, options)
    picked = picked or _pick_before_reason(text, options)
    return picked if picked and max(picked) < (len(options) or len(ascii_lowercase)) else None


def _pick_in_list(text: str, options: Options) -> frozenset[int] | None:
    """Read a list of options, each given by its letter, its text or both."""
    picked = set()
    for part in filter(str.strip, _SEPARATOR.split(text)):
        if terms(part) in options:
            picked.add(options.index(terms(part)))
            continue
        if not (match := _OPENING_LETTER.match(part)):
            return None
        index, rest = ascii_lowercase.find(match[1].lower()), terms(match[2])
        if rest and (
            rest not in options[index : index + 1] if options else _names_another_letter(match)
        ):
            return None
        picked.add(index)
    return frozenset(picked) if -1 not in picked else None


def _pick_in_sentence(text: str, options: Options) -> frozenset[int] | None:
    """Read a sentence that gives one option and points to no other."""
    if options and VERDICTS.issuperset(" ".join(option) for option in options):
        return None
    mentioned = _affirmed_options(text, options)
    if match := _OPENING_LETTER.match(text):
        index = ascii_lowercase.find(match[1].lower())
        return (
            None
            if index < 0 or _names_another_letter(match) or mentioned - {index}
            else frozenset({index})
        )
    hedged = "or" in words(text) and not any("or" in options[index] for index in mentioned)
    named = {ascii_lowercase.find(each.lower()) for each in _NAMED_LETTER.findall(text)}
    hedged |= bool(
        named.intersection(range(len(options))) - mentioned or negation.OVERTURNS.search(fold(text))
    )
    return mentioned if len(mentioned) == 1 and not hedged else None


def _names_another_letter(match: re.Match[str]) -> bool:
    others = _LONE_CAPITAL.findall(match[2]) + re.findall(r"\bor \(?([a-z])(?:[.)]|$)", match[2])
    return any(letter.upper() != match[1].upper() for letter in others)


def _affirmed_options(text: str, options: Options) -> frozenset[int]:
    """Return the options that a text affirms, unless one only occurs inside a longer one."""
    affirmed = fold(text)
    # An option such as "possible glioma" has a cue in its own text, and must not be removed.
    if not any(negation.DOUBTS_OPTION.search(" ".join(option)) for option in options):
        affirmed = negation.without_doubted_clauses(affirmed)
    found, mentioned = _signed_text(affirmed), set()
    for index in sorted(range(len(options)), key=lambda n: -len(options[n])):
        if options[index] and (phrase := _signed_text(" ".join(options[index]))) in found:
            mentioned.add(index)
            found = found.replace(phrase, " | ")
    return frozenset(mentioned)


def _signed_text(text: str) -> str:
    return "".join(f" {'~' * denied}{word} " for word, denied in negation.signed_terms(text))
