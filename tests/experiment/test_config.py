import numpy as np
import pytest

from ulmda import InputError
from ulmda.experiment.plan import bundled, cases, load
from ulmda.experiment.twin import simulate

CONFIG = """\
model:
  name: lorenz96
  size: 8
observations:
  noise_std: 5e-1
steps: {spin_up: 10, train: 30, test: 20}
leads: [1, 5]
methods:
  ulm: pointwise
  etkf-1.02:
    method: etkf
    members: 10
"""


def plan(tmp_path, text=CONFIG, overrides=None, encoding="utf-8"):
    (tmp_path / "my.yaml").write_bytes(text.encode(encoding))
    return cases(load(tmp_path / "my.yaml", overrides))


@pytest.mark.parametrize("name", bundled())
def test_bundled_configs_tell_all_methods_the_same(name):
    (case,) = cases(load(name))
    assert {"ulm", "ulm-dynamics", "enkf-tuned", "persistence"} <= set(case.methods)
    assert {options["noise_std"] for options in case.methods.values()} == {1.0}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "noise_std",
            "noise_sd",
            r"line 5: observations.noise_sd: .*mean noise_std.*every, missing",
        ),
        ("5e-1", "-1", "line 5: observations.noise_std: should be greater than or equal to 0"),
        ("noise_std: 5e-1", "points: [8]", "line 5: observations.points: 8 is not an index"),
        ("size: 8", "size: 2", "line 3: model.size: should be greater than or equal to 4, not 2"),
        ("size: 8", "points: 8", "line 3: model.points: .*use size, forcing, dt"),
        ("lorenz96", "lorenz", "line 2: model.name: .*choose from lorenz96"),
        ("[1, 5]", "[1, 50]", "line 7: leads: must be below the 20 test steps"),
        ("pointwise", "point", "line 9: methods.ulm.method: .*choose from auto"),
        ("members", "member", "line 12: methods.etkf-1.02.member: .*mean members"),
        ("members: 10", "noise_std: 2", "line 12: methods.etkf-1.02.noise_std: all methods"),
        ("leads: [1, 5]", "sweep: {model.size: [8, 1]}", "line 7: sweep: model.size: should be"),
        ("  size", "\tsize", "line 3: YAML takes spaces"),
        ("  size: 8", "  name: qg", 'line 3: found duplicate key "name"'),
        ("pointwise", "!!python/name:os.getcwd", "line 9: could not determine a constructor"),
        ("[1, 5]", "[" * 5000, "nested more than 16 levels"),
        ("[1, 5]", "&loop [*loop]", "nested more than 16 levels"),
        ("[1, 5]", "1 #" + "." * 300_000, "at most 256 kB"),
        ("size: 8", "size: 1000000000000", "would need"),
    ],
    ids=lambda text: text[:20],
)
def test_a_fault_gets_its_file_line_and_key(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"my.yaml.*{message}"):
        plan(tmp_path, CONFIG.replace(old, new))


def test_aliases_cannot_blow_up(tmp_path):
    levels = [f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]" for i in range(1, 10)]
    with pytest.raises(InputError, match="more than 50,000 values"):
        plan(tmp_path, "\n".join(["a0: &a0 1", *levels]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_files_and_quoted_numbers_read_the_same(tmp_path, encoding):
    text = CONFIG.replace("\n", "\r\n").replace("5e-1", '"0.5"')
    assert plan(tmp_path, text, encoding=encoding)[0].methods == plan(tmp_path)[0].methods


def test_overrides_reach_dotted_labels_and_remove_methods(tmp_path):
    overrides = {
        "methods.etkf-1.02.members": 5,
        "methods.ulm": None,
        "observations.noise_known": False,
    }
    (case,) = plan(tmp_path, overrides=overrides)
    assert list(case.methods) == ["etkf-1.02"]
    assert case.methods["etkf-1.02"]["members"] == 5
    assert "noise_std" not in case.methods["etkf-1.02"]
    with pytest.raises(InputError, match=r"^--set: steps\.tests: unknown key"):
        plan(tmp_path, overrides={"steps.tests": 1})


def test_sweeps_multiply_and_a_value_that_is_set_is_not_swept(tmp_path):
    text = (
        CONFIG + "repeats: 2\nseed: 3\nsweep: {model.forcing: [8, 9], observations.every: [1, 2]}"
    )
    found = [
        (c.config.model.forcing, c.config.observations.every, c.config.seed)
        for c in plan(tmp_path, text)
    ]
    assert found == [(f, e, s) for f in (8, 9) for e in (1, 2) for s in (3, 4)]
    assert [c.config.model.forcing for c in plan(tmp_path, text, {"model.forcing": 7})] == [7] * 4


def test_a_model_beside_the_config_is_found(tmp_path):
    source = "class Halve:\n shape, dims, periodic, dt = (2,), ('i',), False, 3\n"
    (tmp_path / "beside.py").write_text(source + " def step(self, x): return x / 2\n")
    (tmp_path / "my.yaml").write_text("model: beside:Halve\nsteps: {spin_up: 0, train: 2, test: 1}")
    twin = simulate(tmp_path / "my.yaml")
    np.testing.assert_array_equal(twin.truth[0], 4 * twin.truth[2])
    assert twin.time.values.tolist() == [0, 3, 6]
