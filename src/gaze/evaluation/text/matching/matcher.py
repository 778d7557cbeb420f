"""The decision for a whole prediction, under a run's options."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations, product

from gaze._util.values import Json, dumps
from gaze.evaluation.match_options import STRICT, MatchOptions
from gaze.evaluation.text.anatomy import ORGANS, SITES, around
from gaze.evaluation.text.lexicon import CONNECTIVES, MARKS, standard_words
from gaze.evaluation.text.matching.abbreviations import spelt_out
from gaze.evaluation.text.matching.ontology import RELEASE, mondo
from gaze.evaluation.text.matching.phrases import (
    Phrase,
    Words,
    adds_to,
    contradicts,
    fit,
    related,
    shares_a_word,
)
from gaze.evaluation.text.matching.spelling import respelt
from gaze.evaluation.text.matching.statements import Statement, setting, statement
from gaze.evaluation.text.matching.user_synonyms import renamed
from gaze.evaluation.text.names import normalise_diagnosis
from gaze.evaluation.text.replies import spoken
from gaze.evaluation.text.word_classes import (
    CLASSES,
    COMMON,
    DECISIVE,
    FILLERS,
    KINDS,
    OPTIONAL,
    VAGUE,
    is_specific,
)

REVISION = 2
MOST_CHARACTERS = 1000
_SAME = "the names are the same"
_SIGN = re.compile(r"[<>]|(?<=\w)-(?![\w ])")
_GUESSES = frozenset({"infarct", "stroke", "hemorrhage", "necrosis", "demyelination"})
_CAUSES = frozenset({"radiation", "traumatic"})
_LESIONS = frozenset({"abscess", "metastasis", "aneurysm"})
_words = lru_cache(maxsize=16384)(standard_words)


def diagnosis_matches(predicted: str, truth: str, options: MatchOptions = STRICT) -> bool:
    """Whether a prediction names the true diagnosis or a kind of it, and no other."""
    return why_matched(predicted, truth, options) is not None


@lru_cache(maxsize=65536)
def why_matched(predicted: str, truth: str, options: MatchOptions = STRICT) -> str | None:
    """Why a prediction matches the truth, or `None` if it does not."""
    predicted = spoken(predicted)
    if max(len(predicted), len(truth)) > MOST_CHARACTERS:
        return _SAME if predicted.split() == truth.split() != [] else None
    name, true_name = normalise_diagnosis(predicted), normalise_diagnosis(truth)
    if not name or (name == true_name and _signs(predicted) == _signs(truth)):
        return _SAME if name else None
    said, wanted = _words(predicted), _words(truth)
    if reason := _reason(respelt(said, wanted), respelt(wanted, said)):
        return reason
    in_full = _words(spelt_out(predicted, truth)), _words(spelt_out(truth, predicted))
    if in_full != (said, wanted) and (reason := _reason(*in_full)):
        return f"{reason}, with an abbreviation spelt out"
    if options.synonyms and (reason := _reason(*(renamed(w, options) for w in (said, wanted)))):
        return f"{reason}, with the given synonyms"
    if options.rule == "lenient" and _is_part(name, true_name, said, wanted):
        return "the truth contains it, which the lenient rule accepts"
    return None


def describe_matcher(options: MatchOptions) -> Json:
    """What a summary says of how its diagnoses were matched."""
    names = options.synonyms
    digest = hashlib.sha256(dumps(names)).hexdigest() if names else None
    versions = {"revision": REVISION, "ontology": f"Mondo {RELEASE}"}
    return versions | {"rule": options.rule, "synonyms": len(names), "synonyms_sha256": digest}


def _signs(text: str) -> list[str]:
    return _SIGN.findall(text)


def _is_part(name: str, true_name: str, said: Sequence[str], wanted: tuple[str, ...]) -> bool:
    """Whether the truth holds the prediction's words in a row, and does not deny them."""
    telling = set(name.split()) - FILLERS - CONNECTIVES
    if len(telling) < 2 or f" {name} " not in f" {true_name} ":
        return False
    own = set(said) - FILLERS - CONNECTIVES - MARKS
    return not any(own <= phrase.said for phrase in statement(wanted).of("denied"))


def _reason(said_words: tuple[str, ...], true_words: tuple[str, ...]) -> str | None:
    if said_words == true_words:
        return _SAME if set(said_words) - MARKS else None
    said, truth = statement(said_words), statement(true_words)
    if not truth.names:
        return _denial_reason(said, truth)
    affirmed = [*said.names, *said.of("listed", "and", "with", "cause")]
    context = frozenset[str]().union(*(phrase.said for phrase in affirmed))
    context |= {word for each in said.of("past") for word in each.said & _CAUSES}
    targets = list(_diagnoses(truth, of_truth=True))
    further = truth.of("listed", "and", "with", "cause")
    offered = list(_diagnoses(said, of_truth=False))
    # The truth's findings may come in any order, and its disease after a broader name.
    if any(fit(name, finding, context) for name in said.names for finding in further) or any(
        shares_a_word(name.said, target) and not name.is_lesion
        for name in said.names
        for target in targets
    ):
        offered += said.of("listed", "and", "with", "cause")
    elif said.names and (said.names[0].predisposes or _is_one_sign(truth)):
        offered += said.of("with")[:1]
    else:
        offered += (each for each in said.of("cause")[:1] if each.predisposes)
    # A truth that gives a cause is met by the cause, with something of what it led to.
    head = truth.names[0]
    if shares_a_word(context, head) or around(context & SITES) & head.sites - ORGANS:
        targets += filter(_has_own_name, truth.of("cause"))
        targets += filter(_has_own_name, truth.of("with")[: bool(head.nouns & _GUESSES)])
    for phrase, target in product(offered, targets):
        if (
            (reason := fit(phrase, target, context))
            and _is_complete(affirmed, context, said, truth, target)
            and not _hedges(said, phrase, [*targets, *further])
            and not _disagree(said, truth)
        ):
            return reason
    return None


def _denial_reason(said: Statement, truth: Statement) -> str | None:
    """For a truth such as "no tumour"."""
    if not (denied := truth.of("denied")) or said.of("or", "and", "listed", "with", "cause"):
        return None
    if any(name.nouns != {"normal"} for name in said.names):
        return None
    same = all(any(fit(a, b) or fit(b, a) for a in said.of("denied")) for b in denied)
    return "both deny the disease" if said.names or same else None


def _diagnoses(found: Statement, *, of_truth: bool) -> Iterator[Phrase]:
    """The phrases that can each stand for the whole."""
    if not found.names:
        return
    head, *beside = found.names
    beside += [each for each in found.of("listed") if head.is_vague or related(head, each)]
    if of_truth:
        # Of "glioma (glioblastoma)", the narrower name is the truth.
        names = [head, *(each for each in beside if not each.core <= VAGUE | CLASSES)]
        yield from (a for a in names if not any(fit(b, a) and not fit(a, b) for b in names))
        yield from (
            Phrase(each.words, each.details | setting(head, each)) for each in found.of("or")
        )
    else:
        yield head
        whole = (term for name, term in head.names.items() if name >= head.core)
        is_known = not head.is_effect and not all(map(mondo().is_general, whole))
        yield from (n for n in beside if not is_known or not n.names or related(head, n))
    # What a symptom or a common finding is put down to is the diagnosis.
    is_sign = head.is_vague or head.is_effect or not head.is_disease
    from_primary = head.words == ("metastasis",) and not head.sites
    if is_sign or from_primary or not (of_truth or head.is_lesion):
        for cause in found.of("cause")[:1]:
            is_lesser = cause.is_effect and cause.core <= COMMON and _has_own_name(head)
            yield from [cause] if not of_truth or (cause.is_disease and not is_lesser) else []
    if is_sign and not head.nouns & _GUESSES:
        yield from (each for each in found.of("with")[:1] if not each.core <= COMMON - _LESIONS)


def _is_complete(
    affirmed: Sequence[Phrase], context: Words, said: Statement, truth: Statement, met: Phrase
) -> bool:
    """Whether the prediction has the truth's second disease, its cause and what is decisive."""

    def has(finding: Phrase) -> bool:
        return finding is met or any(fit(phrase, finding, context) for phrase in affirmed)

    head, causes = truth.names[0], truth.of("cause")
    if met in causes:
        return True
    both = (each for each in truth.of("and") if head.is_effect or not each.is_effect)
    if not all(map(has, both)) or any(each.said & DECISIVE - context for each in truth.of("with")):
        return False
    # A common noun is no diagnosis without what the truth says that it comes with.
    further = truth.of("with")
    is_bare = met.core <= COMMON and not adds_to(context, met.said)
    if is_bare and met is head and further and not head.sites:
        return False
    is_sign = met is head and head.is_effect and not _has_own_name(head)
    if is_sign and any(_has_own_name(f) and not shares_a_word(context, f) for f in further[:1]):
        return False
    explained = (context - head.said).union(*(each.said for each in said.of("past")))
    if not causes or any(has(cause) or shares_a_word(explained, cause) for cause in causes):
        return True
    # A disease with a name of its own needs no cause, but must not be given another.
    unexplained = said.of("cause") or said.names[0].core - head.said or "idiopathic" in context
    is_named = not head.core <= COMMON and head.core - VAGUE <= context
    return not unexplained and is_named and adds_to(context, head.said)


def _is_one_sign(truth: Statement) -> bool:
    """Whether the truth is only a finding such as "effusion", which may come with any disease."""
    head = truth.names[0]
    return not truth.others and head.is_effect and head.core <= COMMON - _GUESSES


def _has_own_name(phrase: Phrase) -> bool:
    """Whether it is a disease with a name of its own, unlike "trauma" or "acute hydrocephalus"."""
    own = phrase.named.difference(COMMON, SITES, OPTIONAL, *KINDS)
    return bool(own) and not all(map(mondo().is_general, phrase.longest.values()))


def _hedges(said: Statement, met: Phrase, true: Sequence[Phrase]) -> bool:
    """Whether the prediction offers another diagnosis as well."""

    def is_true(phrase: Phrase) -> bool:
        explains = phrase.predisposes and met.is_lesion
        return phrase is met or explains or any(fit(phrase, each) for each in true)

    if not all(map(is_true, said.of("or"))):
        return True
    if said.of("or") and not (is_true(said.names[0]) or said.names[0].is_vague):
        return True
    for each in said.of("listed", "and"):
        # Bleeding or an infarct may be a second guess. Swelling only comes with the first.
        harmless = (
            each.is_vague or not each.is_disease or (each.is_effect and not each.nouns & _GUESSES)
        )
        if not (harmless or each.words == ("disease",) or is_true(each) or fit(met, each)):
            return True
    names = [n for n in said.names if any(map(is_specific, n.nouns)) or n.nouns & _GUESSES]
    rivals = (pair for pair in combinations(names, 2) if not related(*pair))
    return any(not all(map(is_true, pair)) and all(n.is_lesion for n in pair) for pair in rivals)


def _disagree(said: Statement, truth: Statement) -> bool:
    """Whether one denies a finding of the other's, or gives it another side, site or course."""
    roles = ("listed", "and", "with", "cause")
    ours, theirs = [*said.names, *said.of(*roles)], [*truth.names, *truth.of(*roles)]
    if any(fit(true, denied) for denied in said.of("denied") for true in theirs):
        return True
    if any(fit(own, denied) for denied in truth.of("denied") for own in ours):
        return True
    causes = zip(said.of("cause")[:1], truth.of("cause"), strict=False)
    if any(fit(own, truth.names[0]) and fit(said.names[0], true) for own, true in causes):
        return True
    for true in truth.of(*roles):
        same = [own for own in ours if own.core == true.core and own.nouns]
        if same and all(contradicts(own, true) for own in same):
            return True
    return False
