"""The text that a model expects around requests and answers, as its chat template says."""

from datetime import date
from typing import Any, NamedTuple, Self

from jinja2 import TemplateError

from drg.errors import InputError, first_line
from drg.models.vocabulary import Vocabulary

_SLOT = "\U000f0000"  # a private character, which stands for a message while a template runs
# Some templates write today's date, which would make the same work differ from day to day.
_DAY = date(2025, 1, 1)


class Turns(NamedTuple):
    """A prompt is `opening (request reply answer between)* request cue`."""

    opening: str
    reply: str
    between: str
    cue: str
    closing: str = ""  # what ends an answer in a chat, and empty without one

    @classmethod
    def of(cls, vocabulary: Vocabulary, encoder: bool) -> Self:
        if vocabulary.tokenizer.chat_template and not encoder:
            return cls.of_chat(vocabulary.tokenizer)
        markers = [vocabulary.opening, vocabulary.end]
        opening, end = vocabulary.tokenizer.convert_ids_to_tokens(markers)
        if vocabulary.cue == [vocabulary.end]:
            return cls(opening, end, end, end)
        if encoder:
            return cls("" if opening == end else opening, "\n", "\n\n", end)
        return cls(opening, "\n", "\n\n", "\n")

    @classmethod
    def of_chat(
        cls, tokenizer: Any, template: str | None = None, images: int | None = None
    ) -> Self:
        """From the tokenizer's own template or, with a number of `images`, from a processor's."""

        def around(count: int) -> list[str]:
            messages = [
                {"role": ("user", "assistant")[number % 2], "content": content(number)}
                for number in range(count)
            ]
            text: str = tokenizer.apply_chat_template(
                messages,
                chat_template=template,
                tokenize=False,
                add_generation_prompt=count % 2 == 1,
                enable_thinking=False,
                strftime_now=_DAY.strftime,
            )
            return text.split(_SLOT)

        def content(number: int) -> object:
            if images is None:
                return _SLOT
            return [
                *[{"type": "image"}] * (images * (number == 0)),
                {"type": "text", "text": _SLOT},
            ]

        try:
            (opening, cue), (_, _, closing), (_, reply, between, _) = map(around, (1, 2, 3))
        except (TemplateError, TypeError, ValueError) as error:
            problem = f"the model's chat template cannot hold a conversation: {first_line(error)}"
            raise InputError(problem) from error
        return cls(opening, reply, between, cue, closing)
