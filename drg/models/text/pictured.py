"""A prompt some of whose tokens stand for images."""

from drg.data.samples import Image


class Pictured(tuple[int, ...]):
    """Equal tokens with other images make another prompt."""

    images: tuple[Image, ...]

    def __repr__(self) -> str:
        return repr((*self, *(image.digest for image in self.images)))

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))
