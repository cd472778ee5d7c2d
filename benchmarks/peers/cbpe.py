"""NannyML's estimate of accuracy without labels (CBPE), on real streams.

    python benchmarks/peers/cbpe.py STREAM.npz...

Run it with the Python of an environment that has `nannyml` and `statsmodels`. It prints one line of JSON
for each stream, with `estimated` and `alert` for each whole chunk after the reference.
"""

import json
import os
import sys
import warnings

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"

import nannyml
import numpy as np
import pandas as pd
from scipy.special import softmax

REFERENCE, CHUNK = 5000, 1000


def estimate(logits: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    columns = {index: f"p{index}" for index in range(logits.shape[1])}
    binary = len(columns) == 2
    table = pd.DataFrame(softmax(logits, axis=1), columns=[*columns.values()])
    table = table.assign(predicted=logits.argmax(axis=1), actual=labels)
    # CBPE refuses a class that the reference's labels do not hold.
    known = {index: columns[index] for index in np.unique(labels[:REFERENCE]).tolist()}
    estimator = nannyml.CBPE(
        y_pred_proba="p1" if binary else known,
        y_pred="predicted",
        y_true="actual",
        metrics=["accuracy"],
        problem_type="classification_binary" if binary else "classification_multiclass",
        chunk_size=CHUNK,
    )
    later = table[REFERENCE : len(table) // CHUNK * CHUNK].drop(columns="actual").reset_index(drop=True)
    return estimator.fit(table[:REFERENCE]).estimate(later).filter(period="analysis").to_df()["accuracy"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for path in sys.argv[1:]:
        with np.load(path) as stream:
            chunks = estimate(stream["logits"].astype(float), stream["labels"].astype(int))
        fell = chunks["value"] < chunks["lower_threshold"]
        print(json.dumps({"estimated": chunks["value"].tolist(), "alert": fell.tolist()}))
