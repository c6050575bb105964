"""A model family: Llama's architecture, trained from scratch."""

import drg


class Llama(drg.Transformer, name="llama"):
    """It inherits the settings `layers`, `width`, `heads`, `dropout` and `vocab_size`."""

    expansion: int = drg.setting(3, at_least=1)  # of the feed-forward blocks

    def configure(self, vocabulary):
        return self.config("llama", vocabulary, intermediate_size=self.expansion * self.width)
