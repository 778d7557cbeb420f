"""BLEU, METEOR and ROUGE-L here equal sacreBLEU's, NLTK's and rouge-score's to the last digit.

The counting is done here because theirs takes several times as long, and ROUGE-L's fills a table
of one text's length by the other's. sacreBLEU is slow to import, so it loads at first use.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import chain

from gaze.scoring.text.porter import porter_stem

_ORDERS = 4
_ALPHA, _BETA, _GAMMA = 0.9, 3.0, 0.5


def bleu_counts(caption: str, truth: str) -> list[int]:
    """Count the matching n-grams for n from 1 to 4, then all n-grams, then the two lengths."""
    said, true = _tokens(caption), _tokens(truth)
    matched = [0] * _ORDERS
    for n in range(_ORDERS):
        ours, theirs = (
            list(zip(*[each[at:] for at in range(n + 1)], strict=False)) for each in (said, true)
        )
        if not (shared := (distinct := set(ours)).intersection(theirs)):
            break
        repeats = len(distinct) < len(ours)
        matched[n] = (Counter(ours) & Counter(theirs)).total() if repeats else len(shared)
    return [*matched, *[max(len(said) - n, 0) for n in range(_ORDERS)], len(said), len(true)]


def bleu(counts: list[int]) -> float:
    """Compute corpus BLEU from the sums of `bleu_counts`."""
    from sacrebleu.metrics.bleu import BLEU

    if not counts[9]:
        return math.nan
    score = BLEU.compute_bleu(counts[:4], counts[4:8], counts[8], counts[9], "exp", None, True)
    return min(1.0, score.score / 100)


def meteor(said: Sequence[str], true: Sequence[str]) -> float:
    """Compute METEOR, pairing equal words from the end and then words with equal stems."""
    partners: dict[int, int] = {}
    for form in (str.lower, porter_stem):
        free: dict[str, list[int]] = {}
        taken = set(partners.values())
        for at, word in enumerate(true):
            if at not in taken:
                free.setdefault(form(word), []).append(at)
        for at in reversed(range(len(said))):
            if at not in partners and (places := free.get(form(said[at]))):
                partners[at] = places.pop()
    if not partners:
        return 0.0
    chunks = sum(partners.get(at - 1) != partner - 1 for at, partner in partners.items())
    precision, recall = len(partners) / len(said), len(partners) / len(true)
    mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
    return float(1 - _GAMMA * (chunks / len(partners)) ** _BETA) * mean


def rouge_l(said: Sequence[str], true: Sequence[str]) -> float:
    """Compute the F1 of the longest common subsequence, holding each row of its table as bits."""
    places: dict[str, int] = {}
    for at, word in enumerate(true):
        places[word] = places.get(word, 0) | 1 << at
    row = full = (1 << len(true)) - 1
    for matches in filter(None, map(places.get, said)):
        kept = row & matches
        row = ((row + kept) | (row - kept)) & full
    if not (longest := len(true) - row.bit_count()):
        return 0.0
    precision, recall = longest / len(said), longest / len(true)
    return 2 * precision * recall / (precision + recall)


def _tokens(text: str) -> list[str]:
    """Split a text as sacreBLEU does. No rule reaches across a space, so words can be cached."""
    return list(chain.from_iterable(map(_splitter(), text.rstrip().split(" "))))


@cache
def _splitter() -> Callable[[str], list[str]]:
    from sacrebleu.metrics.bleu import BLEU

    tokenise = BLEU().tokenizer
    return lru_cache(maxsize=65536)(lambda word: tokenise(word).split())
