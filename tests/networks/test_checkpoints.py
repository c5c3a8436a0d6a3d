import argparse
import collections
import os
import pathlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import edgecnn
from edgecnn import ModelError
from edgecnn.networks.load import load_network
from edgecnn.networks.pickles import read_pickle
from tests.helpers import RGB, ROOT, cli, small_cnn

FACTORY, DESCRIBED = f"{ROOT}/tests/helpers.py:small_cnn", {**RGB, "labels": "a,b,c"}
RIGHT = small_cnn().state_dict()
WRONG = {key: value + 1 for key, value in RIGHT.items()}
LEARNT = {key: value.detach() for key, value in small_cnn().named_parameters()}
STALE = RIGHT | {key: WRONG[key] for key in LEARNT}
OLD = {"_use_new_zipfile_serialization": False}
OPTIMIZER = {"state": {0: {"exp_avg": torch.ones(3)}}, "param_groups": [{"lr": 0.1}]}


class AttributeDict(dict):
    pass


def under(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def loaded(folder, content, saving=None, **options):
    torch.save(content, folder / "w.ckpt", **saving or {})
    return load_network(FACTORY, folder / "w.ckpt", {**DESCRIBED, **options})


def is_right(network):
    return all(map(torch.equal, network.module.state_dict().values(), RIGHT.values(), strict=True))


@pytest.mark.parametrize("is_zip", [True, False])
def test_whatever_lies_beside_the_weights(tmp_path, is_zip):
    content = {
        "state_dict": under("model.backbone.", RIGHT) | {"criterion.weight": torch.ones(3)},
        "optimizer_states": [OPTIMIZER],
        "args": argparse.Namespace(rate=0.1, out=pathlib.Path("runs"), device=torch.device("cpu")),
        "hyper_parameters": AttributeDict(rate=np.float32(0.1), sizes=np.arange(3), seen={1, 2}),
        "history": collections.defaultdict(list, loss=collections.deque([np.mean([1, 2])])),
        "types": [int, range(3), frozenset([1])],
        "best": torch.tensor(0.9),
    }
    network = loaded(tmp_path, content, {"_use_new_zipfile_serialization": is_zip})
    assert is_right(network) and not network.notes


@pytest.mark.parametrize(
    "content",
    [
        {"state_dict": WRONG, "state_dict_ema": RIGHT},
        {"model": WRONG, "model_ema": under("module.", RIGHT) | {"n_averaged": torch.tensor(3)}},
        {"state_dict": under("net.", WRONG) | under("ema.module.", RIGHT)},
        WRONG | under("modelEMA.", RIGHT),
        {"model": STALE, "ema": LEARNT},
        {"model": STALE, "ema": {"decay": 0.99, "shadow_params": list(LEARNT.values())}},
    ],
)
def test_averaged_weights_win(tmp_path, content):
    network = loaded(tmp_path, content)
    assert is_right(network) and "EMA" in network.notes[0]


def test_the_user_chooses_among_equals(tmp_path):
    content = {"student": RIGHT, "teacher": WRONG}
    with pytest.raises(ModelError, match="--weights-key: 'student', 'teacher'"):
        loaded(tmp_path, content)
    assert is_right(loaded(tmp_path, content, weights_key="student"))


def test_export_says_which_it_took_and_validate_takes_the_same(tmp_path):
    torch.save({"model": RIGHT, "model_ema": WRONG}, weights := tmp_path / "best.pth")
    described = "--labels=a,b,c", "--size=32", "--mean=0,0,0", "--std=1/255"
    done = cli(
        "export",
        FACTORY,
        "--weights",
        weights,
        "--weights-key=model",
        "--out",
        tmp_path,
        *described,
    )
    assert done.code == 0 and "under 'model'" in done.out
    file = tmp_path / "best.fp32.onnx"
    assert edgecnn.Predictor(file).card.preprocessing.std == (1 / 255,) * 3
    assert edgecnn.validate(file, against=FACTORY, weights=weights).passed


def test_layers_that_are_left_over(tmp_path):
    extra = {"10.weight": torch.ones(1)}
    with pytest.raises(ModelError, match=r"unexpected: '10\.weight'"):
        loaded(tmp_path, under("net.", RIGHT | extra))
    assert (
        "'head.10.weight'"
        in loaded(tmp_path, under("net.", RIGHT) | under("head.", extra)).notes[0]
    )


def test_nothing_in_the_file_runs(tmp_path):
    class Payload:
        def __init__(self, *call):
            self.call = call

        def __reduce__(self):
            return self.call

    marker = str(tmp_path / "ran")
    assert is_right(loaded(tmp_path, {"model": RIGHT, "x": Payload(open, (marker, "w"))}))
    for content in ({"model": RIGHT, "x": Payload(os.mkdir, (marker,))}, small_cnn()):
        with pytest.raises(ModelError, match="could run code"):
            loaded(tmp_path, content)
    assert is_right(loaded(tmp_path, {"model": RIGHT, "x": Payload(os.mkdir, (marker,))}, OLD))
    with pytest.raises(ModelError, match="could run code"):
        loaded(tmp_path, small_cnn(), OLD)
    assert not os.path.exists(marker)  # noqa: PTH110


@given(
    st.lists(st.integers(0, 3), min_size=1, max_size=3),
    st.sampled_from([torch.bool, torch.int64, torch.bfloat16, torch.float32, torch.float64]),
    st.floats(0, 0.999),
)
def test_the_old_format_opens_whole_or_not_at_all(tmp_path_factory, shape, dtype, share):
    path, whole = tmp_path_factory.mktemp("old") / "w.pth", (9 * torch.randn(shape)).to(dtype)
    state = {"whole": whole, "view": whole[1:].transpose(0, -1), "number": torch.tensor(3)}
    state["parameter"] = torch.nn.Parameter(torch.randn(2))
    torch.save(state, path, **OLD)
    torch.testing.assert_close(read_pickle(path), state, atol=0, rtol=0)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ModelError, match="not a PyTorch weights file"):
        read_pickle(path)
