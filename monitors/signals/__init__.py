"""What is watched about events. Each signal holds its own state, detector and wording."""

from monitors.signal import Signal
from monitors.signals.accuracy.signal import Accuracy
from monitors.signals.class_mix import ClassMix
from monitors.signals.constant import Constant
from monitors.signals.drift import Drift
from monitors.signals.flag_rate import FlagRate
from monitors.signals.invalid_rate import InvalidRate
from monitors.signals.release import Release
from monitors.signals.silence import Silence
from monitors.signals.stuck import Stuck
from monitors.signals.threshold_scale import ThresholdScale

# Each sees which events those before it have marked as troubled. Alerts that one event raises come
# in this order.
SIGNALS: tuple[type[Signal], ...] = (
    Silence,
    ThresholdScale,
    Drift,
    Stuck,
    Release,
    Constant,
    ClassMix,
    FlagRate,
    InvalidRate,
    Accuracy,
)
