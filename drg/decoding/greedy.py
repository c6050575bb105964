"""Greedy search."""

from drg.decoding.decoder import Decoder


class Greedy(Decoder, name="gs"):
    """The likeliest token at each step, as the plain `Strategy` chooses."""
