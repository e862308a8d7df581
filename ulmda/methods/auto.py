"""The default method: whichever ULM method best predicts withheld observations."""

from ulmda.fields import Record
from ulmda.methods.base import Forecaster, Smoother
from ulmda.methods.pointwise import Pointwise


class Auto(Pointwise):
    def smoother(self, record: Record) -> Smoother:
        return Pointwise(**self.shared_with(Pointwise)).smoother(record)

    def forecaster(self, record: Record, horizon: int) -> Forecaster:
        from ulmda.methods.blend import fit_blend

        return fit_blend(self, record, horizon)
