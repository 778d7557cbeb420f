"""One disease as a text names it, and whether it is another or a kind of that.

Every word of the truth must be accounted for: the prediction has it, or the ontology says that the
prediction is a kind of what the word names, or it is a detail that may be left out. The prediction
may say more, unless that contradicts the truth or makes it another disease.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise

from gaze.evaluation.text.anatomy import (
    ANYWHERE,
    ORGANS,
    OUTSIDE_BRAIN,
    SITES,
    around,
    far_apart,
    overlap,
)
from gaze.evaluation.text.matching.ontology import mondo
from gaze.evaluation.text.matching.spelling import has_form, misspelt
from gaze.evaluation.text.word_classes import (
    CLASSES,
    COMMON,
    EFFECTS,
    IMPLIED,
    KINDS,
    OPTIONAL,
    SIDES,
    SUBTYPES,
    TRIVIAL,
    VAGUE,
    is_noun,
    is_specific,
)

Words = frozenset[str]
_MOST_COMBINED = 8
_ADJECTIVE = re.compile(r"...(?:[^v]ic|ian|ous|ive|ary)$")
_NO_WORDS: Words = frozenset()
_SYNDROMES = ("disease hereditary neoplastic", "cowden disease", "hippel lindau von")
_COURSES = frozenset({"traumatic", "hemorrhagic"})


@dataclass(frozen=True)
class Phrase:
    words: tuple[str, ...]
    details: Words = _NO_WORDS
    """From brackets and from after a preposition. A truth's details need not be repeated."""

    def __str__(self) -> str:
        return " ".join(self.words)

    @cached_property
    def said(self) -> Words:
        """Its words and details, and what follows from them."""
        own = self.details.union(self.words)
        # An infarct in no other place is a stroke.
        stroke = ("stroke",) if own - OPTIONAL - {"embolic"} == {"infarct"} else ()
        return own.union(stroke, *(IMPLIED.get(word, ()) for word in own))

    @cached_property
    def sites(self) -> Words:
        return self.said & SITES

    @cached_property
    def core(self) -> Words:
        return frozenset(self.words) - SITES - OPTIONAL

    @cached_property
    def nouns(self) -> Words:
        return frozenset(filter(is_noun, self.words))

    @cached_property
    def names(self) -> dict[Words, int]:
        """The ontology's terms that some of its words name, by those words."""
        terms = mondo().terms
        found: dict[Words, int] = {}
        if self.core <= VAGUE and "disease" not in self.core:
            return found
        if len(self.words) == 1 and _ADJECTIVE.search(self.words[0]):
            return found
        own = self.details.union(self.words)
        rest = [*dict.fromkeys(w for w in (*self.words[::-1], *sorted(own)) if w not in SITES)]
        # A word that is in no name cannot be part of one.
        rest = [word for word in rest if word in mondo().words]
        parts = [c for size in (1, 2, 3, 4) for c in combinations(rest[:_MOST_COMBINED], size)]
        parts += [tuple(rest), tuple(self.core), tuple(set(self.words) - SITES)]
        places = {(), tuple(self.sites), *((site,) for site in around(self.sites))}
        heads = (self.nouns - VAGUE) or self.core - VAGUE or self.core
        is_eponym = not self.nouns - VAGUE
        for part in dict.fromkeys(parts):
            if heads.isdisjoint(part):
                continue
            for place in places:
                term = terms.get(" ".join(sorted(part + place)))
                if term is None and not is_eponym:
                    continue
                name = frozenset(part + place)
                if term is None and name >= self.core - VAGUE:
                    term = terms.get(" ".join(sorted(name | {"disease"})))
                # A word alone may be an abbreviation of something else.
                if term is not None and (len(name) > 1 or name >= self.core or name <= self.nouns):
                    found[name] = term
        return found

    @cached_property
    def longest(self) -> dict[Words, int]:
        """The names that are no part of a longer one."""
        return {n: t for n, t in self.names.items() if not any(n < other for other in self.names)}

    @cached_property
    def named(self) -> Words:
        """Its words that are part of its name in the ontology."""
        return _NO_WORDS.union(*self.longest).intersection(self.words)

    @cached_property
    def kinds(self) -> frozenset[int]:
        """Every term that it is, or is a kind of."""
        cores = {name: name - SITES - OPTIONAL for name in self.names}
        whole = (name for name, core in cores.items() if not any(core < c for c in cores.values()))
        return frozenset[int]().union(*(mondo().above(self.names[name]) for name in whole))

    @cached_property
    def is_disease(self) -> bool:
        return bool(self.nouns) or any(name >= self.core for name in self.names)

    @property
    def is_vague(self) -> bool:
        """Whether it is only a description, such as "ring-enhancing lesion"."""
        return self.nouns <= VAGUE and "disease" not in self.nouns and not self.names

    @property
    def predisposes(self) -> bool:
        """Whether it is a syndrome that causes tumours, and so is no rival to one."""
        return not self.is_lesion and any(mondo().terms[key] in self.kinds for key in _SYNDROMES)

    @property
    def is_lesion(self) -> bool:
        return any(n.endswith(("oma", "abscess", "metastasis", "infarct")) for n in self.nouns)

    @property
    def is_effect(self) -> bool:
        return bool(self.nouns & EFFECTS) and self.nouns <= EFFECTS | VAGUE


def fit(said: Phrase, truth: Phrase, context: Words = _NO_WORDS) -> str | None:
    """Why a phrase is the truth or a kind of it. `context` is what else the prediction affirms."""
    if not truth.words or not said.words:
        return None
    shared = {name: term for name, term in truth.names.items() if term in said.kinds}
    covered = _NO_WORDS.union(*shared)
    if not _has_head(said, truth, covered) or contradicts(said, truth):
        return None
    needed = (truth.core | truth.named - SITES) or frozenset(truth.words)
    needed = needed - VAGUE or needed
    offered = said.said | context
    missing = frozenset(w for w in needed - covered - offered if not has_form(offered, w))
    if missing and not _can_spare(missing, needed - missing, said, truth, offered):
        return None
    if _is_cut_short(said, truth, covered, offered):
        return None
    if not _placed(said, truth, covered, offered) or _is_another(said, truth):
        return None
    if not shared or covered <= said.said:
        return f'"{said}" has the {"main " * bool(missing)}words of "{truth}"'
    term = shared[max(shared, key=lambda name: (len(name), sorted(name)))]
    if term in said.names.values():
        return f"both name {mondo().title(term)}"
    kind = min(t for t in said.names.values() if term in mondo().above(t))
    return f"{mondo().title(kind)} is a kind of {mondo().title(term)}"


def contradicts(one: Phrase, other: Phrase) -> bool:
    """Whether they differ in side, site, course, grade, type or the like."""
    for kind in (kind for kind in KINDS if not kind.isdisjoint(other.said)):
        ours, theirs = (kind.intersection(p.words) or p.said & kind for p in (one, other))
        if ours and theirs and not ours <= theirs | other.said & kind - other.details:
            return True
    ours, theirs = (frozenset(filter(_is_label, each.words)) for each in (one, other))
    if ours and theirs and not (ours <= theirs or (theirs < ours and len(theirs) > 1)):
        return True
    pairs = ((one.said, other.said), (other.said, one.said))
    if any(f"{no}{word}" in b for a, b in pairs for word in a for no in ("non", "un")):
        return True
    if other.sites == {"brain"} and one.sites and one.sites <= OUTSIDE_BRAIN:
        return True
    if other.core <= COMMON:
        return not overlap(one.sites, other.sites)
    return far_apart(one.sites, other.sites)


def related(one: Phrase, other: Phrase) -> bool:
    """Whether one is a kind of the other, whatever their details."""
    return bool(
        one.kinds.intersection(other.names.values())
        or other.kinds.intersection(one.names.values())
        or (one.nouns - VAGUE) & other.said
        or (other.nouns - VAGUE) & one.said
    )


def shares_a_word(words: Words, phrase: Phrase) -> bool:
    telling = phrase.core - VAGUE - CLASSES - EFFECTS or phrase.core
    return any(word in words or has_form(words, word) for word in telling)


def adds_to(said: Words, truth: Words) -> bool:
    """Whether a prediction says anything of its own, and is not just the truth cut short."""
    return bool(said - truth - VAGUE - around(truth & SITES))


def _has_head(said: Phrase, truth: Phrase, covered: Words) -> bool:
    """Whether the phrase itself, and not only its context, has the truth's noun."""
    if not (nouns := truth.nouns - VAGUE):
        heads = truth.core - VAGUE or truth.core or frozenset(truth.words)
        return any(head in covered or has_form(said.said, head) for head in heads)
    own = said.said - said.details | frozenset(said.words)
    return any(
        noun in covered
        or any(misspelt(noun, word) for word in own)
        # "Tuberculous" affirms tuberculosis, but "aneurysmal" affirms no aneurysm.
        or (
            noun not in COMMON and noun.endswith(("osis", "y", "t")) and has_form(own - SITES, noun)
        )
        for noun in nouns
    )


def _is_cut_short(said: Phrase, truth: Phrase, covered: Words, offered: Words) -> bool:
    """Whether the prediction is the truth less a telling word, with nothing of its own."""
    dropped = frozenset(truth.words) - offered - covered - around(said.sites) - TRIVIAL - VAGUE
    if len(truth.core - VAGUE) > 1 or said.sites - ORGANS:
        dropped -= SITES
    # Where one word alone tells the truth from its noun, nothing can stand in for that word.
    is_bare = len(truth.core) == 1 and truth.sites - {"cns"} <= ORGANS
    told = truth.details - OPTIONAL - VAGUE - ORGANS if truth.core <= COMMON else _NO_WORDS
    if told and told & SITES <= ANYWHERE:
        around_too = offered | around(offered & SITES)
        if not any(has_form(around_too, word) for word in told):
            return True
    if not any(not has_form(offered, word) for word in dropped):
        return False
    return (is_bare and truth.is_lesion) or not adds_to(offered, truth.said)


def _can_spare(missing: Words, met: Words, said: Phrase, truth: Phrase, offered: Words) -> bool:
    """Whether words of a long truth only describe a disease that the prediction has named."""
    terms = mondo().terms
    # "Colloid" is what names a colloid cyst.
    if any(a in missing and b in CLASSES - truth.named for a, b in pairwise(truth.words)):
        return False
    for word in missing - (_COURSES if len(met - EFFECTS) > 1 else _NO_WORDS):
        is_disease = is_specific(word) or word in terms or f"disease {word}" in terms
        is_type = _is_label(word) or word in SUBTYPES or any(word in kind for kind in KINDS)
        if is_disease or is_type or word in truth.named or (is_noun(word) and met <= COMMON):
            return False
    # What follows the noun of a named disease mostly says where it is.
    last = max((at for at, word in enumerate(truth.words) if word in truth.nouns), default=-1)
    if not truth.nouns <= COMMON and missing.isdisjoint(truth.words[: last + 1]):
        return adds_to(offered - SIDES, truth.said)
    # Another word in their place may name another kind.
    own = (said.core - VAGUE - truth.said) - (_NO_WORDS if truth.named else said.nouns)
    if any(not has_form(truth.said, word) for word in own - _same_name(said, truth)):
        return False
    if len(set(truth.words) - {"brain"}) < 3 or not adds_to(offered - SIDES, truth.said):
        return False
    is_named = bool(truth.named - SITES - COMMON)
    return len(missing) <= len(met) if is_named else len(missing) < len(met)


def _same_name(said: Phrase, truth: Phrase) -> Words:
    """The words with which a prediction gives the truth's name in another form."""
    same = (name for name, term in said.names.items() if term in truth.longest.values())
    return _NO_WORDS.union(*(name for name in same if not name > truth.named))


def _placed(said: Phrase, truth: Phrase, covered: Words, offered: Words) -> bool:
    """Whether the prediction gives the site, where the truth is no diagnosis without it."""
    missing = truth.sites - covered - around(said.sites)
    if not missing or (missing == {"brain"} and not said.sites and _is_intracranial(said)):
        return True
    named = missing & truth.named
    core = truth.core - VAGUE or truth.core
    if core <= CLASSES | VAGUE:
        return not named and missing < truth.sites
    if core <= COMMON:
        nearby = bool(said.sites) and adds_to(said.said, truth.said)
        return not named and (missing < truth.sites or nearby)
    sites = offered & SITES
    if named - {"brain", "cns"}:
        return overlap(sites, truth.sites) and bool(sites - ORGANS or (len(core) > 1 and sites))
    # The bare noun is vaguer than the truth, and another kind of it may be another case.
    if len(core) == 1 and missing == truth.sites - {"brain"} and not around(sites) & missing:
        in_head = "cns" in around(missing)
        is_near = not around(missing).isdisjoint(sites - ORGANS - ANYWHERE)
        is_told = is_near or (missing <= ANYWHERE and (bool(sites) or core <= said.said))
        return in_head and adds_to(offered, truth.said) and is_told
    return True


def _is_intracranial(phrase: Phrase) -> bool:
    """Whether a disease with no site given is taken to be in the head."""
    spaces = {"subdural", "epidural", "subarachnoid"}
    is_bleed = "hemorrhage" in phrase.nouns and not spaces.isdisjoint(phrase.words)
    is_stroke = phrase.core - {"embolic"} == {"infarct"}
    return (
        is_bleed
        or is_stroke
        or not phrase.kinds.isdisjoint(map(mondo().terms.get, ("cns tumor", "glioma")))
    )


def _is_another(said: Phrase, truth: Phrase) -> bool:
    """Whether what the prediction adds makes it a list, or a different disease."""
    organs = around(said.sites) & ORGANS
    if len(organs) > 1 + (organs == {"brain", "spine"}) and not organs <= around(truth.sites):
        return True
    if "normal" in truth.nouns:
        return not said.nouns <= truth.nouns
    nouns = said.nouns - VAGUE
    extra = nouns - truth.said
    if len(nouns) > 1 and extra and not any(nouns <= name for name in said.names):
        competing = len(nouns - CLASSES) > 1 and any(map(is_specific, extra))
        if competing or len(nouns) > 2:
            return True
    # The ontology knows the longer name, and files it far from the truth.
    return any(
        name - SITES - OPTIONAL > true_name - SITES - OPTIONAL
        and name - SITES - OPTIONAL - VAGUE - SUBTYPES - truth.said
        and true_name == truth.core
        and len(true_name) == 1
        and all(map(mondo().is_general, mondo().above(true_term) & said.kinds))
        and not true_name <= COMMON
        for true_name, true_term in truth.longest.items()
        for name in said.longest
    )


def _is_label(word: str) -> bool:
    return word.isdigit() or word == "a1" or (len(word) == 1 and word.isascii())
