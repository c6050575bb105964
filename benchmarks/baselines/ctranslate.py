"""CTranslate2 on our weights. A token's name is its id, so neither side tokenises."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ctranslate2
import torch
from ctranslate2.converters import TransformersConverter

from drg.decoding.search import Rules
from drg.decoding.session import Prompt
from drg.models.text.model import TextModel


class _Ids:
    """As much of a tokenizer as the converter reads."""

    def __init__(self, model: TextModel) -> None:
        self.size = model.outputs
        self.bos_token = self.unk_token = str(model.vocabulary.opening)
        self.eos_token = str(model.vocabulary.end)

    def get_vocab(self) -> dict[str, int]:
        return {str(token): token for token in range(self.size)}

    def convert_ids_to_tokens(self, token: int) -> str:
        return str(token)


def convert(model: TextModel, folder: Path) -> None:
    lm = copy.deepcopy(model.lm).cpu()
    lm.config.normalize_before = False  # the converter asks BART, which no longer says
    lm.config.save_pretrained(folder / "config")
    converter: Any = TransformersConverter(str(folder / "config"))
    converter.load_model = lambda *_, **__: lm
    converter.load_tokenizer = lambda *_, **__: _Ids(model)
    converter.convert(str(folder / "model"))


class CTranslate2:
    """A converted model that runs `batches` at once, each on `threads` threads."""

    def __init__(
        self, model: TextModel, folder: Path, precision: str, batches: int, threads: int
    ) -> None:
        self.config = model.lm.config
        kind = ctranslate2.Translator if self.config.is_encoder_decoder else ctranslate2.Generator
        cores = torch.get_num_threads()
        self.engine = kind(
            str(folder / "model"),
            model.device.type,
            compute_type=precision,
            inter_threads=batches,
            intra_threads=threads,
        )
        torch.set_num_threads(cores)  # the two libraries share OpenMP's setting

    def decode(self, prompts: Sequence[Prompt], rules: Rules, size: int) -> list[list[int]]:
        settings = rules.decoder.in_effect()
        options: dict[str, Any] = {
            "gs": {"beam_size": 1},
            "beam": {"beam_size": rules.decoder.width, "length_penalty": 0},
            "tks": {"beam_size": 1, "sampling_topk": settings.get("k")},
            "ns": {"beam_size": 1, "sampling_topk": 0, "sampling_topp": settings.get("top_p")},
        }[rules.decoder.name]
        options |= {"max_batch_size": size, "suppress_sequences": [[str(t)] for t in rules.banned]}
        named = [list(map(str, prompt)) for prompt in prompts]
        if not self.config.is_encoder_decoder:
            results = self.engine.generate_batch(
                named,
                max_length=rules.steps,
                min_length=rules.decoder.min_new_tokens,
                include_prompt_in_result=False,
                **options,
            )
            return [result.sequences_ids[0][: rules.steps] for result in results]
        # BART was trained to read a second marker before it writes.
        lead = {self.config.bos_token_id} - {self.config.decoder_start_token_id}
        options["suppress_sequences"] = [[str(t)] for t in rules.banned if t not in lead]
        results = self.engine.translate_batch(
            named,
            [list(map(str, lead))] * len(named) if lead else None,
            max_decoding_length=len(lead) + rules.steps,
            min_decoding_length=rules.decoder.min_new_tokens
            and len(lead) + rules.decoder.min_new_tokens,
            **options,
        )
        return [list(map(int, result.hypotheses[0][len(lead) :])) for result in results]
