"""One fault, one page.

Unfamiliar inputs move both the scores and the classes, and so two signals find the same fault. The later
finding *joins* the incident that is already open, unless it is graver. It then raises no alert, and the
incident that it joined stays open until both have ended.
"""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace

from monitors.ledger import Finding
from monitors.saved import Saved, Tree

LINKED = {"class_mix": {"drift", "stuck"}, "drift": {"class_mix"}}  # the kinds that each may join
NEAR = 3000  # events, from the last alert of one finding to the onset of another, if they are one fault


@dataclass
class Announced:
    """An incident whose alerts are sent."""

    kind: str
    segment: dict[str, str]
    version: str | None
    subject: str
    position: int  # of its last alert
    critical: bool
    members: list[str]  # the keys of the findings that keep it open

    def covers(self, other: "Announced", onset: int) -> bool:
        placed = self.segment in ({}, other.segment) and self.version in (None, other.version)
        near = onset - self.position <= NEAR
        return self.kind in LINKED.get(other.kind, ()) and placed and near and self.critical >= other.critical


class Links(Saved):
    def __init__(self) -> None:
        self.announced: dict[str, Announced] = {}

    def state(self) -> Tree:
        return {key: asdict(each) for key, each in self.announced.items()}

    def restore(self, tree: Tree) -> None:
        self.announced = {
            key: Announced(**each | {"members": [*each["members"]]}) for key, each in tree.items()
        }

    def sift(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        """The findings that are to become alerts. They must come in the order of their events."""
        for finding in findings:
            if finding.state == "resolved":
                yield from self._end(finding)
            elif finding.fields.get("kind") in ("class_mix", "drift", "stuck"):
                yield from self._begin(finding)
            else:
                yield finding

    def _begin(self, finding: Finding) -> Iterator[Finding]:
        key, fields = finding.key, finding.fields
        about = fields["kind"], fields.get("segment", {}), fields.get("version"), finding.subject
        new = Announced(*about, finding.at.position, fields["severity"] == "critical", [key])
        own, holders = self.announced.get(key), self._holders(key)
        if not (own or holders or finding.state == "firing"):  # it was open before links were kept
            yield finding
            return
        onset = (finding.onset or finding.at)[0]
        if own and own.critical >= new.critical:  # a relapse, while others kept it open
            own.members = sorted({*own.members, key})
        elif cover := next((each for each in self.announced.values() if each.covers(new, onset)), None):
            cover.members = sorted({*cover.members, key})
        elif own:
            own.critical, own.position = True, new.position
            yield finding
        else:
            self.announced[key] = new
            yield replace(finding, state="firing")

    def _end(self, finding: Finding) -> Iterator[Finding]:
        holders = self._holders(finding.key)
        if not holders:
            yield finding
        for key in holders:
            holder = self.announced[key]
            holder.members.remove(finding.key)
            if holder.members and finding.resolution != "reconfigured":
                continue
            del self.announced[key]
            if key == finding.key:
                yield replace(finding, fields={**finding.fields, "severity": _severity(holder)})
            else:
                at = finding.at if holder.segment else finding.at._replace(seen=finding.at.position + 1)
                told = {name: value for name, value in finding.fields.items() if name in ("end", "recap")}
                yield replace(finding, key=key, at=at, fields=told, subject=holder.subject)

    def _holders(self, key: str) -> list[str]:
        return sorted(name for name, each in self.announced.items() if key in each.members)


def _severity(incident: Announced) -> str:
    return "critical" if incident.critical else "warning"
