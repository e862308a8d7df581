import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st

import ulmda
from ulmda.fields import Block, Grid, Record
from ulmda.methods.base import Tiling
from ulmda.methods.pointwise import PointwiseSmoother
from ulmda.pipeline.scratch import Scratch
from ulmda.pipeline.tiles import Axis, Tiles


@given(
    st.lists(
        st.tuples(st.integers(1, 17), st.integers(3, 9), st.integers(0, 4), st.booleans()),
        max_size=2,
    ),
    st.booleans(),
)
def test_cutting_and_joining_gives_the_field_back(axes, lazy):
    shape, core, halo, periodic = zip(*axes) if axes else ((),) * 4
    values = np.random.default_rng(0).random((3, *shape))
    tiles = Tiles.of(Grid(shape, periodic), Tiling((3, *core), (0, *halo)))

    def work(block, own):
        assert block.grid.shape == block.values.shape[1:]
        return block.values, block.values[(slice(None), *own)].size

    source = da.from_array(values, 4) if lazy else values
    (pieces,), reports = tiles.map(work, np.arange(3.0), source, None, [(3, float)])
    joined, counts = dask.compute(tiles.join(pieces), reports)
    assert (joined == values).all() and sum(counts) == values.size
    assert (
        tiles.join(tiles.gather([b.values for b in tiles.blocks(np.arange(3.0), source, None)]))
        == values
    ).all()


def test_tiles_that_disagree_leave_no_step():
    axis = Axis.of(60, 30, 10, periodic=True)
    joined = axis.join(np.repeat([0.0, 1.0], axis.sizes), 0)
    assert joined[15] == 0 and joined[45] == 1 and np.abs(joined - np.roll(joined, 1)).max() < 0.08


def test_scratch_holds_the_array(tmp_path):
    values = np.random.default_rng(0).random((9, 5, 4))
    (copy,), _ = Scratch.copies([da.from_array(values, (2, 3, 4))], tmp_path, None)
    assert (copy[1:8, 2:5] == values[1:8, 2:5]).all()


def test_a_sample_is_bounded_and_avoids_land():
    values = np.full((500, 40, 40), np.nan)
    values[:, 30:, :8] = 1
    blocks = Record.of(Block(np.arange(500.0), values, Grid((40, 40), (False, False)))).sample(
        40_000
    )
    assert sum(block.values.size for block in blocks) <= 40_000
    assert all(np.isfinite(block.values).any() for block in blocks)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(
        PointwiseSmoother, "tiling", lambda self, shape: Tiling((100, 3, 4), (30, 0, 1))
    )


def test_results_depend_on_neither_chunks_nor_scheduler(wave, small_tiles):
    obs, truth = wave(400, y=5, x=7)
    obs[50:350, 0, 0] = np.nan
    eager = ulmda.assimilate(obs, "pointwise")
    assert eager.v.notnull().all() and (eager.v - truth)[:, 1:].std() < 0.06
    for chunks in ({"time": 30}, {"x": 2}):
        lazy = ulmda.assimilate(obs.chunk(chunks), "pointwise")
        assert lazy.v.chunks and lazy.v_std.chunks
        xr.testing.assert_allclose(lazy.compute(), eager)
    with Client(processes=False, n_workers=2, dashboard_address=None):
        xr.testing.assert_identical(ulmda.assimilate(obs, "pointwise"), eager)


def test_tuning_reads_a_bounded_part_of_a_lazy_input():
    read = set()

    def chunk(block_id):
        read.add(block_id)
        return np.random.default_rng(block_id).normal(size=(2000, 100))

    values = da.map_blocks(chunk, chunks=((2000,) * 100, (100,) * 10), meta=np.empty((0, 0)))
    ulmda.assimilate(xr.DataArray(values, dims=("time", "x")), "pointwise")
    assert len(read) < values.npartitions / 2


def test_scattered_stations_come_back_in_their_order(wave):
    rng = np.random.default_rng(0)
    obs = wave(8, noise=0, station=2000)[0] + xr.DataArray(np.arange(2000), dims="station")
    obs = obs.assign_coords(lon=("station", rng.random(2000)), lat=("station", rng.random(2000)))
    assert abs(ulmda.assimilate(obs.rename("v"), "pointwise").v - obs).max() < 0.1
