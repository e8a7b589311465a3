"""Synthetic answers to a quiz with two classes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def reader_answers(
    random: np.random.Generator,
    truth: pd.Series,
    skills: Sequence[float] | np.ndarray,
    asked: int = 50,
    cues: np.ndarray | float = 0.0,
) -> pd.DataFrame:
    """``reader``, ``slide`` and ``answer``, for a test of ``asked`` of the slides in ``truth``, half of each class.

    A reader's skill, and a slide's cue, add to the log odds of a right answer.
    """
    classes, labels = np.unique(truth, return_inverse=True)
    members = [np.flatnonzero(labels == k) for k in range(2)]
    shown = np.array(
        [np.concatenate([random.permutation(own)[: asked // 2] for own in members]) for _ in skills]
    )
    odds = np.asarray(skills)[:, None] + np.broadcast_to(cues, len(truth))[shown]
    wrong = random.logistic(size=shown.shape) > odds
    readers = np.arange(len(shown)).repeat(shown.shape[1])
    return pd.DataFrame(
        {
            "reader": readers + 1,
            "slide": truth.index[shown.ravel()],
            "answer": classes[labels[shown] ^ wrong].ravel(),
        }
    )
