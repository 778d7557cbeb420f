"""These rewards compare a reply with the case's `gold`, `reference` or `answer`."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

from gaze.core.errors import InputError
from gaze.core.util.data_files import read_data
from gaze.scoring.text.replies import without_thinking
from gaze.scoring.text.words import overlap_f1
from gaze.training.rewards.base import BaseRewardFunction
from gaze.training.rewards.completions import as_text, first_of

_TOKENIZERS: dict[str, Callable[[str], list[str]]] = {
    "simple": re.compile(r"\w+").findall,
    "word": str.split,
    "character": list,
}


class _TextReward(BaseRewardFunction):
    def _texts(self, completion: Any, info: Any) -> tuple[str, str]:
        """Return what was said and the truth, with their accents in one Unicode form."""
        if (truth := first_of(info, "gold", "reference", "answer")) is None:
            self._warn("a case has no gold, reference or answer, so only an empty reply matches.")
        said = without_thinking(self._extract_prediction(completion))
        return unicodedata.normalize("NFC", said), unicodedata.normalize("NFC", as_text(truth))


class ExactMatchReward(_TextReward):
    """Give 1 if the texts are equal once tidied, and 0 otherwise."""

    def __init__(
        self, normalize: bool = True, case_sensitive: bool = False, strip_braces: bool = True
    ) -> None:
        self.normalize = normalize
        self.case_sensitive = case_sensitive
        self.strip_braces = strip_braces

    def __call__(self, prompt: Any, completion: Any, info: Any) -> float:
        said, truth = self._texts(completion, info)
        return float(self._tidy(said) == self._tidy(truth))

    def _tidy(self, text: str) -> str:
        if self.normalize:
            text = " ".join(text.split())
            text = (self.strip_braces and text.strip("{}().[],; ")) or text
        return text if self.case_sensitive else text.lower()


class TokenF1Reward(_TextReward):
    """Give the F1 of the two texts' tokens. A negation is never a stop word."""

    STOPWORDS = frozenset[str](read_data(__file__, "stop_words.toml")["words"])

    def __init__(
        self,
        normalize: bool = True,
        case_sensitive: bool = False,
        tokenize: str = "simple",
        filter_stopwords: bool = True,
    ) -> None:
        if tokenize not in _TOKENIZERS:
            raise InputError(f"tokenize is one of {', '.join(_TOKENIZERS)}, not {tokenize!r}.")
        self.normalize = normalize
        self.case_sensitive = case_sensitive
        self.tokenize = tokenize
        self.filter_stopwords = filter_stopwords

    def __call__(self, prompt: Any, completion: Any, info: Any) -> float:
        texts = self._texts(completion, info)
        said, truth = map(self._tokens, texts)
        if not truth:
            return float(texts[0].strip() == texts[1].strip())
        # A truth of nothing but stop words, such as option "A", would match an empty reply.
        if self.filter_stopwords and self.tokenize != "character" and self._kept(truth):
            said, truth = self._kept(said), self._kept(truth)
        return overlap_f1(said, truth)

    def _tokens(self, text: str) -> list[str]:
        if self.normalize:
            text = " ".join((text if self.case_sensitive else text.lower()).split())
        return _TOKENIZERS[self.tokenize](text)

    def _kept(self, tokens: list[str]) -> list[str]:
        return [word for word in tokens if word not in self.STOPWORDS]
