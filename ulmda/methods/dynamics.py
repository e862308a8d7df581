"""The method that learns the state transition from the observations, and filters with it."""

from ulmda.dynamics.screening import nonlinear_gain
from ulmda.fields import Record
from ulmda.methods.pointwise import Pointwise

FEWEST_STEPS = 100
SHORTEST_AXIS = 8
MOST_POINTS = 2**16
PROMISING_GAIN = 0.2


def obstacle(record: Record) -> str | None:
    """Why no transition can be learned from this record, if that shows in its shape."""
    sizes = [size for size in record.grid.shape if size > 1]
    if record.grid.positions is not None or len(sizes) not in (1, 2):
        return "it needs a regular grid of one or two dimensions"
    if min(sizes) < SHORTEST_AXIS:
        return f"it needs at least {SHORTEST_AXIS} points along each axis"
    if record.grid.size > MOST_POINTS:
        return f"it takes at most {MOST_POINTS} grid points"
    if len(record.times) < FEWEST_STEPS:
        return f"it needs at least {FEWEST_STEPS} times"
    return None


def promising(record: Record) -> bool:
    """Whether learning the transition may be worth its cost. It takes milliseconds."""
    if obstacle(record):
        return False
    block = record.sample(2**16, patches=1, steps=512)[0]
    return nonlinear_gain(block.values.squeeze()) > PROMISING_GAIN


class Dynamics(Pointwise):
    pass
