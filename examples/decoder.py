"""Two decoders: one edits each step's scores, and one picks among finished candidates."""

import drg


class Fresh(drg.Greedy, name="fresh"):
    """Greedy search that shies away from the tokens that it has just written."""

    penalty: float = drg.setting(1.0, at_least=0)
    memory: int = drg.setting(4, at_least=1)

    def edit(self, input_ids, scores):
        recent = input_ids[:, -self.memory :]
        return scores.scatter(1, recent, scores.gather(1, recent) - self.penalty)


class Grounded(drg.Beam, name="grounded"):
    """Of the finished beams, the one with the fewest words that the source lacks."""

    beam_size = 4

    def pick(self, candidates, source):
        known = set(source.lower().split())
        novel = [len(set(text.lower().split()) - known) for text in candidates]
        return novel.index(min(novel))
