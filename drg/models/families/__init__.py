"""The model families. Importing this does not load torch: a network is imported when it is made."""

from drg.models.families.bart import Bart
from drg.models.families.base import Family
from drg.models.families.direct import DirectFamily
from drg.models.families.gpt2 import Gpt2
from drg.models.families.image import ImageFamily
from drg.models.families.pretrained import Pretrained
from drg.models.families.retrieval import Retrieval
from drg.models.families.text import TextFamily, Transformer
from drg.models.families.topdown import TopDown
from drg.models.families.vision_language import VisionLanguage
from drg.models.families.xlinear import XLinear

__all__ = [
    "Bart",
    "DirectFamily",
    "Family",
    "Gpt2",
    "ImageFamily",
    "Pretrained",
    "Retrieval",
    "TextFamily",
    "TopDown",
    "Transformer",
    "VisionLanguage",
    "XLinear",
]
