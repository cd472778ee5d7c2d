"""Where `driftwire forward` delivers alerts."""

from monitors.strict import Strict


class ForwardConfig(Strict):
    pass
