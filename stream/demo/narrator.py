"""What the demo prints: its alerts on standard output, and its story on standard error."""

import threading
from collections.abc import Callable, Iterable

from rich.console import Console

from monitors.alert import Alert
from monitors.window import Window
from stream.views.text import line
from stream.views.words import percent

results = Console(soft_wrap=True)
story = Console(stderr=True, soft_wrap=True, markup=False, highlight=False, style="cyan")


class Narrator:
    """Prints alerts and, once a drift's incidents are all resolved, what it cost the classifier."""

    def __init__(self, open_window: Callable[[], Window | None]) -> None:
        self.recovered = threading.Event()
        self._open_window = open_window
        self._incidents: dict[str, Alert] = {}  # of this drift: the last alert of each

    def show(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            results.print(line(alert))
            self._incidents[alert.incident] = alert
            self.recovered.clear()
            if all(each.state == "resolved" for each in self._incidents.values()):
                self._tell_cost()
                self._incidents = {}
                self.recovered.set()

    def _tell_cost(self) -> None:
        window = self._open_window()
        drifts = [alert.incident for alert in self._incidents.values() if alert.kind == "drift"]
        for cost in window.accuracy.incidents if window and window.accuracy else []:
            if cost.incident in drifts and cost.before and cost.during:
                before, during = cost.before.value, cost.during.value
                story.print(
                    f"The drift cost the classifier {100 * (before - during):.1f} points of accuracy: "
                    f"{percent(during)} while it lasted, against {percent(before)} before."
                )
