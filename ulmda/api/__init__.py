"""What users call on labelled data."""

from ulmda.api.online import Online
from ulmda.api.products import assimilate, forecast, hindcast
from ulmda.api.score import score

__all__ = ["Online", "assimilate", "forecast", "hindcast", "score"]
