"""Arrays in, values out. Nothing here opens a file, reads a clock or imports `stream`."""

from monitors.detector import Detection, Detector, detect
from monitors.scoring.alignment import alignment_likelihood
from monitors.scoring.logits import energy, logit_gap, max_logit, max_softmax

__all__ = [
    "Detection",
    "Detector",
    "alignment_likelihood",
    "detect",
    "energy",
    "logit_gap",
    "max_logit",
    "max_softmax",
]
