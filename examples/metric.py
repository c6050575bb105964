"""A metric on raw texts. Name it under `score.metrics`."""

import re

import drg


class Sides(drg.Metric, name="sides"):
    """Whether an output names the same sides of the body as its reference."""

    bilateral: bool = True  # whether that word stands for both sides

    def score(self, hypothesis, reference):
        wanted = self.sides(reference)
        return float(self.sides(hypothesis) == wanted) if wanted else None  # None: no score

    def sides(self, text):
        text = text.lower().replace("bilateral", "left right" if self.bilateral else "")
        return set(re.findall(r"\b(?:left|right)\b", text))
