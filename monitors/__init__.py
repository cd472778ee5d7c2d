"""Arrays in, values out. Nothing here opens a file, reads a clock or imports `stream`."""

from monitors.scoring.alignment import alignment_likelihood
from monitors.scoring.logits import energy, logit_gap, max_logit, max_softmax

__all__ = ["alignment_likelihood", "energy", "logit_gap", "max_logit", "max_softmax"]
