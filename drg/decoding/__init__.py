"""One engine, and the decoders that it runs. Importing this does not load torch."""

from drg.decoding.beam import Beam
from drg.decoding.consensus import Consensus
from drg.decoding.contrastive import ContrastiveSearch
from drg.decoding.decoder import Decoder
from drg.decoding.diverse import DiverseSearch
from drg.decoding.greedy import Greedy
from drg.decoding.mbr import Mbr
from drg.decoding.nucleus import Nucleus
from drg.decoding.top_k import TopK

__all__ = [
    "Beam",
    "Consensus",
    "ContrastiveSearch",
    "Decoder",
    "DiverseSearch",
    "Greedy",
    "Mbr",
    "Nucleus",
    "TopK",
]
