import pickle
from pathlib import Path

import numpy as np
import pytest
from pydantic import TypeAdapter

import ulmda
from ulmda.models import Lorenz96, ModelSetting, QuasiGeostrophic, make_model

SETTING = TypeAdapter(ModelSetting)
SOURCE = """
class Decay:
    shape, dims, periodic, dt = (3,), ("x",), False, 1

    def __init__(self, rate=0.5):
        self.rate = rate

    def step(self, states):
        states *= self.rate
        return states

class Flat(Decay):
    def step(self, states):
        return states.ravel()

class Shapeless:
    step = Decay.step
"""


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("qg", QuasiGeostrophic()),
        ({"name": "lorenz96", "size": 12}, Lorenz96(12)),
        (Lorenz96(5, 10.0), Lorenz96(5, 10.0)),
    ],
)
def test_bundled_models_survive_json(given, expected, monkeypatch):
    monkeypatch.chdir(Path(ulmda.__file__).parents[1])  # where they could pass for a user's files
    model = SETTING.validate_python(given)
    assert model == expected == SETTING.validate_json(SETTING.dump_json(model))


def test_a_module_in_the_working_folder(own_module):
    model = make_model({"name": "own:Decay", "rate": 0.25})
    assert model.periodic == (False,)
    states = np.ones((2, 3))
    for copy in (
        model,
        pickle.loads(pickle.dumps(model)),
        SETTING.validate_json(SETTING.dump_json(model)),
    ):
        assert (copy.step(states) == 0.25).all()
    assert (states == 1).all()


def test_an_object_is_named_by_its_class_and_keywords(own_module):
    own = make_model({"name": "own:Decay", "rate": 0.25}).model
    assert SETTING.validate_json(SETTING.dump_json(make_model(own))).rate == 0.25


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("lorenz", "unknown model 'lorenz'; choose from lorenz96"),
        ({"size": 4}, "needs a name"),
        ({"name": "lorenz96", "F": 8}, "no setting 'F'; use size, forcing, dt"),
        ({"name": "qg", "size": 40}, "33, 65 or 129"),
        ("nowhere:Model", "cannot load nowhere:Model"),
        ("os:getcwd", "not a class with a step method"),
        ("own:Shapeless", "lacks shape, dims, periodic, dt"),
        (Lorenz96, "give an instance"),
    ],
)
def test_faults_are_named(own_module, given, message):
    with pytest.raises(ValueError, match=message):
        make_model(given)


def test_a_step_that_loses_the_members_is_refused(own_module):
    with pytest.raises(ulmda.InputError, match="any leading axes"):
        make_model("own:Flat").step(np.ones((2, 3)))
