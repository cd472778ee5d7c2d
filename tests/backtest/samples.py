"""Real model outputs, and files made of them."""

from pathlib import Path

import numpy as np

DATA = Path(__file__).parents[1] / "data"
FASHION = dict(np.load(DATA / "fashion.npz"))
ALIGNMENT = dict(np.load(DATA / "alignment.npz"))
