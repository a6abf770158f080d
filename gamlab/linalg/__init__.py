"""The linear algebra that fitting and inference share."""

from gamlab.linalg.block_diagonal import BlockDiagonal
from gamlab.linalg.bordered import Bordered, Covariance, invert
from gamlab.linalg.dense import (
    QR_BLOCK,
    dependent_columns,
    eigen,
    inverse_root,
    row_squares,
    stacked_triangle,
    triangle,
)
from gamlab.linalg.substitution import Substitution

__all__ = [
    "QR_BLOCK",
    "BlockDiagonal",
    "Bordered",
    "Covariance",
    "Substitution",
    "dependent_columns",
    "eigen",
    "inverse_root",
    "invert",
    "row_squares",
    "stacked_triangle",
    "triangle",
]
