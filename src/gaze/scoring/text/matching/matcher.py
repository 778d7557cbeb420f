"""This module decides whether a whole prediction matches the true diagnosis."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations, product

from gaze.core.util.values import Json, dumps
from gaze.scoring.match_options import STRICT, MatchOptions
from gaze.scoring.text.anatomy import ORGANS, SITES, enclosing
from gaze.scoring.text.clauses import LINKS, MARKS
from gaze.scoring.text.concepts import Concept, Words
from gaze.scoring.text.matching.comparison import (
    contradicts,
    fits,
    related,
    says_more,
    shares_a_word,
)
from gaze.scoring.text.matching.diagnosis import Diagnosis, diagnosis_of, diagnosis_words
from gaze.scoring.text.matching.glossary import by_name
from gaze.scoring.text.matching.spelling import respelt, spelt_out
from gaze.scoring.text.matching.user_synonyms import user_synonyms
from gaze.scoring.text.names import normalise_diagnosis
from gaze.scoring.text.ontology import RELEASES, ontology
from gaze.scoring.text.replies import without_thinking
from gaze.scoring.text.word_classes import (
    CLASSES,
    COMPLICATIONS,
    DECISIVE,
    EXCLUSIVE_GROUPS,
    EXPLAINING_LESIONS,
    FILLERS,
    GENERIC,
    OPTIONAL,
    PAST_CAUSES,
    STANDALONE_EFFECTS,
    VAGUE,
    is_specific,
)

REVISION = 3
MOST_CHARACTERS = 1000
_SAME = "the names are the same"
_SIGN = re.compile(r"[<>]|(?<=\w)-(?![\w ])")


def diagnosis_matches(predicted: str, truth: str, options: MatchOptions = STRICT) -> bool:
    """Return whether a prediction names the true diagnosis or a kind of it, and no other."""
    return why_matched(predicted, truth, options) is not None


@lru_cache(maxsize=65536)
def why_matched(predicted: str, truth: str, options: MatchOptions = STRICT) -> str | None:
    """Return the reason why a prediction matches the truth, or `None` if it does not."""
    predicted = without_thinking(predicted)
    if max(len(predicted), len(truth)) > MOST_CHARACTERS:
        return _SAME if predicted.split() == truth.split() != [] else None
    name, true_name = normalise_diagnosis(predicted), normalise_diagnosis(truth)
    if not name or (name == true_name and _SIGN.findall(predicted) == _SIGN.findall(truth)):
        return _SAME if name else None
    said, wanted = diagnosis_words(predicted), diagnosis_words(truth)
    if reason := _reason(respelt(said, wanted), respelt(wanted, said)):
        return reason
    in_full = (
        diagnosis_words(spelt_out(predicted, truth)),
        diagnosis_words(spelt_out(truth, predicted)),
    )
    if in_full != (said, wanted) and (reason := _reason(*in_full)):
        return f"{reason}, with an abbreviation spelt out"
    if options.synonyms and (reason := _reason(*map(user_synonyms(options), (said, wanted)))):
        return f"{reason}, with the given synonyms"
    if options.rule == "lenient" and _truth_contains(name, true_name, said, wanted):
        return "the truth contains it, which the lenient rule accepts"
    return None


def describe_matcher(options: MatchOptions) -> Json:
    """Return what a run's summary records of how its diagnoses were matched."""
    names = options.synonyms
    digest = hashlib.sha256(dumps(names)).hexdigest() if names else None
    versions = {"revision": REVISION, "ontology": ", ".join(map(" ".join, RELEASES.items()))}
    return versions | {"rule": options.rule, "synonyms": len(names), "synonyms_sha256": digest}


def _truth_contains(
    name: str, true_name: str, said: Sequence[str], wanted: tuple[str, ...]
) -> bool:
    """Return whether the truth holds the prediction's words in a row, and does not deny them."""
    meaningful = set(name.split()) - FILLERS - LINKS
    if len(meaningful) < 2 or f" {name} " not in f" {true_name} ":
        return False
    own = set(said) - FILLERS - LINKS
    return not any(own <= concept.all_words for concept in diagnosis_of(wanted).of("denied"))


def _reason(said_words: tuple[str, ...], true_words: tuple[str, ...]) -> str | None:
    """Compare the texts as they stand, and then with a name in place of either's description."""
    if said_words == true_words:
        return _SAME if set(said_words) - MARKS else None
    said, truth = diagnosis_of(said_words), diagnosis_of(true_words)
    if not truth.names:
        return _denial_reason(said, truth)
    if reason := _fitting(said, truth):
        return reason
    pairs = [(each, truth) for each in by_name(said, of_truth=False)]
    # The name may be broader than the truth's description, as "peptic" is than "duodenal".
    if said.names and not contradicts(said.names[0], truth.names[0]):
        pairs += ((said, each) for each in by_name(truth, of_truth=True) if each.names)
    return next((f"{r}, by its definition" for pair in pairs if (r := _fitting(*pair))), None)


def _fitting(said: Diagnosis, truth: Diagnosis) -> str | None:
    """Look for a concept of the prediction that fits one of the truth, with nothing against it."""
    affirmed = [*said.names, *said.further()]
    context = frozenset[str]().union(*(concept.all_words for concept in affirmed))
    context |= {word for each in said.of("past") for word in each.all_words & PAST_CAUSES}
    targets = list(_main_diagnoses(truth, of_truth=True))
    further = truth.further()
    offered = list(_main_diagnoses(said, of_truth=False))
    # A prediction may give the truth's findings in any order, or start with a broader name.
    if any(fits(name, finding, context) for name in said.names for finding in further) or any(
        shares_a_word(name.all_words, target) and not name.is_lesion
        for name in said.names
        for target in targets
    ):
        offered += said.further()
    elif said.names and _may_come_with(said.names[0], truth):
        offered += said.of("with")[:1]
    else:
        offered += (each for each in said.of("cause")[:1] if each.is_tumor_syndrome)
    # Naming the truth's cause is enough, if the prediction also says something of its effect.
    head = truth.names[0]
    if shares_a_word(context, head) or enclosing(context & SITES) & head.sites - ORGANS:
        targets += filter(_has_own_name, truth.of("cause"))
        if head.has_standalone_effect:
            targets += filter(_has_own_name, truth.of("with")[:1])
    for concept, target in product(offered, targets):
        if (
            (reason := fits(concept, target, context))
            and _is_complete(affirmed, context, said, truth, target)
            and not _hedges(said, concept, [*targets, *further])
            and not _disagree(said, truth)
        ):
            return reason
    return None


def _denial_reason(said: Diagnosis, truth: Diagnosis) -> str | None:
    """Match a truth that only denies, such as "no tumour", with a denial or with "normal"."""
    if not (denied := truth.of("denied")) or said.names or said.of("or") or said.further():
        return None
    ours = said.of("denied")
    is_normal = any(each.is_any_abnormality for each in ours)
    same = all(any(fits(a, b) or fits(b, a) for a in ours) for b in denied)
    return "both deny the disease" if is_normal or same else None


@lru_cache(maxsize=4096)
def _main_diagnoses(found: Diagnosis, *, of_truth: bool) -> tuple[Concept, ...]:
    """Return the concepts that can each stand for the whole statement."""
    return tuple(_each_main_diagnosis(found, of_truth=of_truth))


def _each_main_diagnosis(found: Diagnosis, *, of_truth: bool) -> Iterator[Concept]:
    if not found.names:
        return
    head, *beside = found.names
    beside += [each for each in found.of("listed") if head.is_vague or related(head, each)]
    if of_truth:
        # Of "glioma (glioblastoma)", the narrower name is the truth.
        names = [head, *(each for each in beside if not each.core <= VAGUE | CLASSES)]
        yield from (a for a in names if not any(fits(b, a) and not fits(a, b) for b in names))
        for each in found.of("or"):
            yield each.at_place_of(head)
    else:
        yield head
        whole = (term for name, term in head.names.items() if name >= head.core)
        known = filter(ontology().is_disease, whole)
        is_known = not head.is_effect and not all(map(ontology().is_general, known))
        others = (n for n in beside if not is_known or not n.names or related(head, n))
        yield from (each.at_place_of(head) for each in others)
    # If a text gives the cause of a symptom or of a common finding, that cause is the diagnosis.
    is_sign = head.is_vague or head.is_effect or not head.is_disease
    from_primary = head.words == ("metastasis",) and not head.sites
    if is_sign or from_primary or not (of_truth or head.is_lesion):
        for cause in found.of("cause")[:1]:
            is_lesser = cause.is_effect and cause.core <= GENERIC and _has_own_name(head)
            yield from [cause] if not of_truth or (cause.is_disease and not is_lesser) else []
    if is_sign and not head.has_standalone_effect:
        yield from (p for p in found.of("with")[:1] if not p.core <= GENERIC - EXPLAINING_LESIONS)


def _is_complete(
    affirmed: Sequence[Concept], context: Words, said: Diagnosis, truth: Diagnosis, matched: Concept
) -> bool:
    """Return whether the prediction has the truth's second disease, cause and decisive details."""

    def has(finding: Concept) -> bool:
        return finding is matched or any(fits(concept, finding, context) for concept in affirmed)

    head, causes = truth.names[0], truth.of("cause")
    if matched in causes:
        return True
    further = truth.of("with")
    both = (each for each in truth.of("and") if head.is_effect or not each.is_effect)
    if not all(map(has, both)) or any(each.all_words & DECISIVE - context for each in further):
        return False
    # A generic noun alone is not enough if the truth says what it comes with.
    is_bare = matched.core <= GENERIC and not says_more(context, matched.all_words)
    if is_bare and matched is head and further and not head.sites:
        return False
    is_sign = matched is head and head.is_effect and not _has_own_name(head)
    if is_sign and any(_has_own_name(f) and not shares_a_word(context, f) for f in further[:1]):
        return False
    explained = (context - head.all_words).union(*(each.all_words for each in said.of("past")))
    if not causes or any(has(cause) or shares_a_word(explained, cause) for cause in causes):
        return True
    # A disease with a name of its own needs no cause, but must not be given another.
    unexplained = said.of("cause") or said.names[0].core - head.all_words or "idiopathic" in context
    is_named = not head.core <= GENERIC and head.core - VAGUE <= context
    return not unexplained and is_named


def _may_come_with(disease: Concept, truth: Diagnosis) -> bool:
    """Return whether a disease may bring the truth with it, as any may bring an effusion."""
    head = truth.names[0]
    is_parent = not head.ancestors.isdisjoint(disease.longest_names.values())
    is_common = bool(head.nouns & COMPLICATIONS) or (
        head.is_effect and head.core <= GENERIC - STANDALONE_EFFECTS
    )
    is_alone = len(truth.statements) == 1
    return (
        disease.is_background or (is_parent and not disease.is_lesion) or (is_common and is_alone)
    )


def _has_own_name(concept: Concept) -> bool:
    """Return whether a disease has a name of its own, unlike "trauma" or "acute hydrocephalus"."""
    own = concept.name_words.difference(GENERIC, SITES, OPTIONAL, *EXCLUSIVE_GROUPS)
    return bool(own) and not all(map(ontology().is_general, concept.longest_names.values()))


def _hedges(said: Diagnosis, matched: Concept, true: Sequence[Concept]) -> bool:
    """Return whether the prediction offers another diagnosis as well."""

    def is_true(concept: Concept) -> bool:
        explains = concept.is_tumor_syndrome and matched.is_lesion
        return concept is matched or explains or any(fits(concept, each) for each in true)

    if not all(map(is_true, said.of("or"))):
        return True
    if said.of("or") and not (is_true(said.names[0]) or said.names[0].is_vague):
        return True
    for each in said.of("listed", "and"):
        # An effect such as oedema is no second diagnosis, but a haemorrhage or an infarct can be.
        is_mere_effect = each.is_effect and not each.has_standalone_effect
        is_unspecific = each.is_vague or not each.is_disease or each.words == ("disease",)
        if not (is_mere_effect or is_unspecific or is_true(each) or fits(matched, each)):
            return True
    names = [n for n in said.names if any(map(is_specific, n.nouns)) or n.has_standalone_effect]
    rivals = (pair for pair in combinations(names, 2) if not related(*pair))
    return any(not all(map(is_true, pair)) and all(n.is_lesion for n in pair) for pair in rivals)


def _disagree(said: Diagnosis, truth: Diagnosis) -> bool:
    """Return whether one text denies the other's finding, or changes its side, site or cause."""
    ours, theirs = [*said.names, *said.further()], [*truth.names, *truth.further()]
    if any(fits(true, denied) for denied in said.of("denied") for true in theirs):
        return True
    if any(fits(own, denied) for denied in truth.of("denied") for own in ours):
        return True
    # The two disagree if cause and effect are exchanged, or if one cause has another complication.
    head, true_head = said.names[0], truth.names[0]
    in_body = true_head.sites and "cns" not in enclosing(true_head.sites)
    is_other = in_body and head.is_disease and not related(head, true_head)
    for own, true in zip(said.of("cause")[:1], truth.of("cause"), strict=False):
        if (fits(own, true_head) and fits(head, true)) or (is_other and fits(own, true)):
            return True
    for true in truth.further():
        same = [own for own in ours if own.core == true.core and own.nouns]
        if same and all(contradicts(own, true) for own in same):
            return True
    return False
