"""The limit on open files, which is often 1,024 where the system would allow far more."""

import sys

from stream.basics.errors import Failure
from stream.config.actuals import actuals_sources
from stream.config.deployment import Config

WANTED = 10_240  # macOS allows no more, whatever its hard limit says
FOR_EACH = 27  # scorer with its judge, on one broker; each further broker takes about 6 more


def raise_limit(config: Config) -> None:
    """Fails if even the hard limit is too low for this config."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = FOR_EACH * (1 + len(config.source_sets) + sum(len(actuals_sources(s)) for s in config.sources))
    wanted = max(WANTED, 4 * needed)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    if allowed < needed:
        raise Failure(
            f"this config takes at least {needed:,} open files, and the hard limit is {hard:,}; "
            "raise it, as with `ulimit -Hn` or systemd's LimitNOFILE"
        )
