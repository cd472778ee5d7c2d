"""A monitor's state as checkpoints of format 1 hold it, in today's form."""

import json

from monitors.saved import Tree


def from_format_1(tree: Tree, open_alerts: list[str]) -> Tree:
    """`open_alerts` are the monitor's in the checkpoint's list of incidents: the latest of each, as JSON."""
    normal, watches, notices = tree["normal"], tree["watches"], tree["notices"]
    shared = {key: watches[key] for key in ("recent", "segmented", "troubled")}
    signals = {
        "silence": {"gaps": notices["silence"]},
        "scale": {"checked": notices["checked_threshold"]},
        "release": _release(tree),
        "constant": {"streaks": {}, "settled": sorted(_learned(normal))},
        "drift": {key: watches[key] for key in ("low", "high", "river")} | {"cycles": normal["cycles"]},
        "stuck": watches["stuck"],
        "flag_rate": watches["flag_rate"],
        "invalid_rate": watches["invalid_rate"] | {"recent": watches["recent"]},
    }
    return {
        "epoch": tree["epoch"],
        "baseline": normal | shared | {"seen": tree["seen"], "time": tree["time"]},
        "signals": signals,
        "ledger": _ledger(tree, open_alerts),
        "windows": tree["windows"],
    }


def _learned(normal: Tree) -> set[str]:
    counts = normal["references"]["count"]
    return {version for version, count in zip(normal["roster"]["versions"], counts, strict=True) if count}


def _release(tree: Tree) -> Tree:
    """The first version and those that were compared are accepted, unless their warning is open."""
    notices, seen = tree["notices"], tree["seen"]
    warned = [json.loads(text)["version"] for key, text in notices["open"].items() if key == "release"]
    first = [
        version for version in tree["normal"]["roster"]["releases"] if version in _learned(tree["normal"])
    ][:1]
    return {
        "accepted": sorted({*first, *notices["compared"]} - {*warned}),
        "trials": {version: {"warned": notices["release_time"]} for version in warned},
        "presence": {version: [seen - 1, seen - 1, 0] for version in warned},
    }


def _ledger(tree: Tree, open_alerts: list[str]) -> Tree:
    keys = {json.loads(text)["incident"]: key for key, text in tree["notices"]["open"].items()}
    watches = ("low", "high", "stuck", "flag_rate", "invalid_rate")
    slots = {
        incident["id"]: incident["slot"] for name in watches for incident in tree["watches"][name]["open"]
    }
    ledger = {}
    for text in open_alerts:
        alert = json.loads(text)
        if alert["incident"] in slots:
            ledger[f"{alert['kind']}/{alert['direction']}/{slots[alert['incident']]}"] = text
        elif alert["kind"] == "release":
            ledger[f"release/{alert['version']}"] = text
        else:
            ledger[keys.get(alert["incident"], alert["kind"])] = text
    return ledger
