"""Old names, until their callers have moved."""

from stream.cluster.bounds import Bound, parse_bound
from stream.cluster.reader import TopicReader as History

__all__ = ["Bound", "History", "parse_bound"]
