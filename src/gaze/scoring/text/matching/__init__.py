"""This package decides whether a prediction names the true diagnosis.

The lexicon turns each text into standard words. `statements` sorts them into the diagnosis, its
other names, its causes, what comes with it and what is denied, each as one of the `phrases`.
`comparison` compares two phrases by their words and by the `ontology`, and `matcher` decides for
the two texts as wholes.
"""

from gaze.scoring.text.matching.matcher import describe_matcher, diagnosis_matches, why_matched

__all__ = ["describe_matcher", "diagnosis_matches", "why_matched"]
