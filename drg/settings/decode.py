"""How a model's outputs are decoded."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from drg.registry import PRECISIONS, Settings, Value, setting

# Raise it when the same settings and weights would give other outputs.
DECODING_VERSION = 1


class Decoder(NamedTuple):
    strategy: str  # module:class, imported when it is used
    settings: tuple[str, ...] = ()


DECODERS = {
    "gs": Decoder("drg.decoding.greedy:Greedy"),
    "ns": Decoder("drg.decoding.sampling:Nucleus", ("top_p", "seed")),
    "tks": Decoder("drg.decoding.sampling:TopK", ("k", "seed")),
    "cs": Decoder("drg.decoding.contrastive:Contrastive", ("alpha", "k")),
    "dcs": Decoder("drg.decoding.diverse:Diverse", ("alpha", "k", "rho", "max_candidates")),
    "beam": Decoder("drg.decoding.beam:Beam", ("beam_size", "length_bonus")),
    "mbr": Decoder(
        "drg.decoding.mbr:Mbr", ("draws", "cutoff", "length_bonus", "repetition_weight", "seed")
    ),
}


@dataclass(frozen=True, kw_only=True)
class DecodeSettings(Settings):
    section: ClassVar[str] = "decode"

    decoder: str = setting("gs", choices=DECODERS)
    k: int = setting(5, at_least=1, at_most=1000)
    top_p: float = setting(0.71, above=0, at_most=1)
    alpha: float = setting(0.5, at_least=0, at_most=1)
    rho: float = setting(0.1, at_least=0)
    max_candidates: int = setting(4, at_least=1, at_most=256)
    beam_size: int = setting(2, at_least=1, at_most=256)
    draws: int = setting(32, at_least=2, at_most=256)
    cutoff: float = setting(0.08, at_least=0, at_most=1)
    length_bonus: float = setting(0.0, off=True, at_least=0)
    repetition_weight: float = setting(0.0, off=True, at_least=0)
    seed: int = setting(0, at_least=0, below=2**63)
    trigram_penalty: float = setting(0.0, off=True, at_least=0)
    min_new_tokens: int = setting(0, off=True, at_least=0)
    max_new_tokens: int | None = setting(None, off=True, at_least=1, at_most=100_000)
    precision: str = setting("auto", choices=PRECISIONS)

    def unused(self) -> dict[str, str]:
        users = {
            key: [name for name, decoder in DECODERS.items() if key in decoder.settings]
            for key in self.keys()
        }
        return {
            key: f"it applies only to decoder {' or '.join(names)}"
            for key, names in users.items()
            if names and self.decoder not in names
        }

    def identity(self) -> dict[str, Value]:
        """What decides the outputs, beside the weights and the inputs."""
        return {"version": DECODING_VERSION, **self.resolved()}
