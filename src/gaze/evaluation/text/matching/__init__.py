"""Whether a prediction names the true diagnosis.

`lexicon` gives each text standard words. `statements` splits them into the diagnosis, its other
names, its causes, what comes with it and what is denied. `phrases` compares one disease with
another, by their words and by `ontology`. `matcher` decides for the two texts as wholes.
"""

from gaze.evaluation.text.matching.matcher import (
    describe_matcher,
    diagnosis_matches,
    why_matched,
)

__all__ = ["describe_matcher", "diagnosis_matches", "why_matched"]
