"""A common curve, with a random curve for each subject and a random shift for each clinic.

Run ``python subjects.py [folder]`` to draw the pictures.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import gamlab

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "images"
folder.mkdir(parents=True, exist_ok=True)

rng = np.random.default_rng(2)
subject, week = np.divmod(np.arange(24 * 20), 20)
shift, bend = rng.normal(0, 1, (2, 24))
clinic = rng.integers(8, size=len(week))
score = 8 * (1 - np.exp(-week / 5)) + shift[subject] + bend[subject] * np.sin(week / 4)
visits = pd.DataFrame(
    {
        "score": rng.normal(score + rng.normal(0, 0.7, 8)[clinic], 0.6),
        "week": week,
        "subject": pd.Categorical(subject),
        "clinic": np.array(list("ABCDEFGH"))[clinic],
    }
)
model = gamlab.gam('score ~ s(week) + s(week, subject, bs="fs", k=6) + s(clinic, bs="re")', visits)
model.plot().savefig(folder / "subjects.png", dpi=90)
