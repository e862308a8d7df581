import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from experiments.form_inspection import demo, meshes
from experiments.form_inspection.__main__ import main
from experiments.form_inspection.demo import NODES
from experiments.form_inspection.freeform import Implicit, Parametric
from experiments.form_inspection.inspection import inspect
from experiments.form_inspection.meshes import uniform
from experiments.form_inspection.parts import PARTS
from experiments.form_inspection.points import read_points
from experiments.form_inspection.registration import register
from experiments.form_inspection.shapes import SHAPES
from ulmda import InputError

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("shape", ["cylinder", "sphere", "cone", "torus"])
def test_dimensions_come_back_from_any_pose(shape, rng):
    limit = 0.007 if shape == "cone" else 0.0035
    assert max(demo.dimension_error(shape, rng) for _ in range(20)) < limit


@pytest.mark.parametrize("shape", SHAPES)
def test_a_deformation_is_mapped_and_covered(shape, rng):
    trial, truth = demo.deformed_trial(shape, rng), demo.true_zone(shape)
    assert trial.map_error < 0.003
    assert truth < trial.zone < truth + 0.04


def test_a_perfect_flat_has_a_flat_map_and_a_dent_widens_its_zone(rng):
    assert inspect(SHAPES["plane"], PARTS["plane"].probe(NODES, False, rng)).form_error < 1e-6
    points = PARTS["plane"].points(NODES, False) + rng.normal(0, 0.004, (256, 3))
    points[100, 2] -= 0.06
    assert inspect(SHAPES["plane"], points).minimum_zone > 0.06


def test_the_zone_hardly_depends_on_the_mesh(rng):
    # One probing of a coarse mesh scatters by some 6%, so this compares means of a few.
    def zone(grid):
        clouds = [PARTS["plane"].probe(uniform(*grid), True, rng) for _ in range(3)]
        return np.mean([inspect(SHAPES["plane"], cloud).minimum_zone for cloud in clouds])

    assert zone((8, 8)) == pytest.approx(zone((12, 29)), rel=0.15)


def test_the_map_leaves_out_a_hole(rng):
    nodes = NODES[np.hypot(*(NODES - 0.5).T) > 0.3]
    deformation = inspect(SHAPES["plane"], PARTS["plane"].probe(nodes, True, rng)).deformation
    assert np.isnan(deformation[45:55, 45:55]).all()


def test_an_implicit_surface_of_the_users(rng):
    def level(x, y, z, a, b, c):
        return (x / a) ** 2 + (y / b) ** 2 + (z / c) ** 2 - 1

    axes = [30.2, 19.9, 10.1]
    points = Rotation.random(rng=rng).apply(PARTS["sphere"].points(NODES, False) / 31.75 * axes)
    placement = register(Implicit(level, {"a": 30, "b": 20, "c": 10}), points + 50)
    np.testing.assert_allclose(placement.dimensions, axes, atol=1e-5)


def test_a_parametric_surface_agrees_with_the_closed_form(rng):
    def place(u, v, R, r):
        return (R + r * np.cos(v)) * np.cos(u), (R + r * np.cos(v)) * np.sin(u), r * np.sin(v)

    torus = Parametric(place, ((0, 2 * np.pi), (0, np.pi)), {"R": 31, "r": 20})
    points = PARTS["torus"].probe(NODES, True, rng)
    ours, exact = inspect(torus, points), inspect(SHAPES["torus"], points)
    np.testing.assert_allclose(ours.placement.dimensions, exact.placement.dimensions, atol=1e-5)
    np.testing.assert_allclose(ours.deviations, exact.deviations, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "part", "nodes", "message"),
    [
        ("plane", "plane", NODES[:2], "more points"),
        ("torus", "torus", meshes.hammersley(9), "at least 14"),
        ("plane", "plane", NODES * [1, 0], "one line"),
        ("sphere", "sphere", NODES * [1, 0], "a plane fits"),
        ("cylinder", "plane", NODES, "a plane fits"),
        ("plane", "sphere", NODES, "do not lie on"),
        ("torus", "sphere", NODES, "do not determine"),
    ],
)
def test_too_few_or_degenerate_points(shape, part, nodes, message, rng):
    with pytest.raises(InputError, match=message):
        inspect(SHAPES[shape], PARTS[part].probe(nodes, False, rng))


@pytest.mark.parametrize(("rows", "columns"), [(16, 16), (12, 24)])
def test_grids_of_ninety_percent(rows, columns):
    aspect = columns / rows
    assert round(meshes.grid_quality(rows, columns), 2) == 0.9
    assert round(meshes.quality(meshes.uniform(rows, columns), aspect), 2) == 0.9
    assert meshes.grid_for_quality(0.9, aspect) == (rows, columns)
    assert meshes.grid_for_time(17, 17, aspect) == ((17, 17) if aspect == 1 else (rows, columns))


def test_hammersley_nodes():
    assert (8 * meshes.hammersley(4)).tolist() == [[1, 1], [3, 5], [5, 3], [7, 7]]


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,-3\n4,5.25,6",
        "\ufeffX (mm), Y (mm), Z (mm)\r\n1.5, 2, -3\r\n\r\n4, 5.25, 6\r\n",
        "Part 7\nx;y;z\nmm;mm;mm\n1,5;2;-3\n;;\n4;5,25;6\n",
        "# probe 2\n  1.5   2  -3\n4 5.25 6e0\n",
        "1,5 2 -3\n4 5,25 6",
        "n\tz\ty\tx\n9\t-3\t2\t1.5\n3\t6\t5.25\t4",
        '1,"1,5",2,-3\n2,4,"5,25",6',
        "P1,1.5,2,-3,\nP2,4,5.25,6,",
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    (path := tmp_path / "points.csv").write_bytes(text.encode())
    assert read_points(path).tolist() == [[1.5, 2, -3], [4, 5.25, 6]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"x,y,z\n", "no rows"),
        (b"1,2,3\n#N/A,2,3", "line 2"),
        (b"1,2,3\n4,5", "line 2"),
        (b"x,y,z\n1,2,3\n1,2,3\n1,234.5,2,3", "line 4"),
        (b"1.5;2;3\n1,234;2;3", "decimal mark"),
        (b"1,5,2,5,3,5", "6 numbers"),
        (b"x,y,z,x nominal\n1,2,3,4", "several columns"),
        ("1,2,3".encode("utf-16"), "UTF-8"),
    ],
)
def test_unclear_files_are_refused(content, message, tmp_path):
    (path := tmp_path / "points.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_points(path)


def test_command_line(tmp_path, capsys, rng):
    np.savetxt(tmp_path / "ball.csv", PARTS["sphere"].probe(NODES[::3], False, rng) / 25.4)
    arguments = [str(tmp_path / "ball.csv"), "--shape", "sphere", "-o", str(tmp_path / "out")]
    main([*arguments, "--json"])
    answer = json.loads(capsys.readouterr().out)
    assert answer["dimensions"] == {"radius": pytest.approx(1.25, abs=2e-4)}
    assert (tmp_path / "out" / "ball-map.png").stat().st_size
    main(arguments)
    assert f"{answer['minimum_zone']:.4g} at 99% confidence" in capsys.readouterr().out
    with pytest.raises(SystemExit, match=r"error: .*absent"):
        main(["absent.csv", *arguments[1:]])
