import shlex
import sys

import huggingface_hub
import pytest
import torch

from drg.errors import InputError
from drg.hub import folder_digest, read_json, revision_of
from drg.pretrained import load_pretrained
from tests.drg import tiny


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The files that a stand-in for the hub serves."""
    served, config = {"config.json"}, tmp_path / "commit" / "config.json"
    config.parent.mkdir()
    config.write_text('{"architectures": ["BartForConditionalGeneration"]}')

    def ask(file):
        if file.rpartition("/")[2] not in served:
            raise OSError
        return config

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", ask)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda name, file, revision: ask(file))
    return served


def test_a_hub_model_with_only_pickled_weights_is_refused_when_it_is_pinned(hub):
    hub.add("pytorch_model.bin")
    with pytest.raises(InputError, match="no safetensors") as caught:
        revision_of("lab/old", None, key="model.pretrained")
    assert "hf download lab/old --revision commit --local-dir old" in str(caught.value)
    assert "transformers.BartForConditionalGeneration.from_pretrained" in str(caught.value)
    hub.add("model.safetensors.index.json")
    assert revision_of("lab/sharded", None, key="model.pretrained") == "commit"


def test_a_file_that_cannot_be_fetched_is_not_taken_to_be_absent(hub):
    with pytest.raises(InputError, match="the hub cannot be reached"):
        read_json("lab/unreachable", "commit", "preprocessor_config.json")


def test_the_remedy_for_pickled_weights_works(tmp_path, monkeypatch):
    model, folder = tiny.causal_lm(), tmp_path / "my model"
    model.save_pretrained(folder)
    (folder / "model.safetensors").unlink()
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="no safetensors") as caught:
        revision_of(str(folder), None, key="model.pretrained")
    _, _, code, argument = shlex.split(str(caught.value).splitlines()[-1])
    monkeypatch.setattr(sys, "argv", ["-c", argument])
    exec(code, {})
    assert revision_of(str(folder), None, key="model.pretrained") == folder_digest(folder)


def test_a_missing_library_is_named_though_its_message_starts_with_a_newline(tmp_path):
    def auto(config):
        raise ImportError("\nIt requires the timm library.\nSee its page.")

    tiny.causal_lm().save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"cannot be loaded: It requires the timm library\. See"):
        load_pretrained(auto, tmp_path, None)
