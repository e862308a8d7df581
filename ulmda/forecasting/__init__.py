"""Forecasts on plain arrays of shape (time, points): the climate, the members and their blend."""

from ulmda.fields import Array

State = dict[str, Array]
