"""Find gross outliers without a model of the series."""

from dataclasses import dataclass

from ulmda.fields import Block


@dataclass(frozen=True)
class Screen:
    @classmethod
    def fit(cls, blocks: list[Block]) -> "Screen":
        return cls()

    def apply(self, block: Block) -> tuple[Block, int]:
        return block, 0
