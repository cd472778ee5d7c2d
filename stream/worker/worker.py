"""A worker: a scorer and a candidate judge for each set of sources."""

import threading
from contextlib import suppress
from functools import partial

from stream.basics.errors import Unavailable
from stream.cluster.admin import Admin
from stream.cluster.reader import NoSuchTopic, TopicReader
from stream.cluster.topics import output_topics
from stream.config.actuals import actuals_sources
from stream.config.deployment import Config, SourceSet
from stream.decoding import RegistryUnavailable
from stream.decoding.encodings import check_schemas
from stream.service.health import SourceHealth, WorkerHealth
from stream.service.supervised import SupervisedThread, Supervisor
from stream.worker.actuals import actuals_scoring
from stream.worker.judging import JudgeElection
from stream.worker.scoring import ScorerLoop
from stream.worker.start import Preparation


class Worker:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.health = WorkerHealth({source.topic: SourceHealth() for source in config.sources})
        self.stop = threading.Event()
        self._supervisor = Supervisor(self.health, self.stop)
        for sources in config.source_sets:
            scoring = partial(self._score, sources, Preparation(config, sources.sources))
            self._supervisor.add(f"scorer of {sources.name}", scoring)
            self._supervisor.add(f"judge of {sources.name}", JudgeElection(config, sources, self.health).work)
        for source in config.sources:
            for actuals in actuals_sources(source):
                name = f"scorer of {actuals.topic} for {source.topic}"
                self._supervisor.add(name, actuals_scoring(config, actuals))

    def _score(self, sources: SourceSet, preparation: Preparation, thread: SupervisedThread) -> None:
        ScorerLoop(self._config, sources, self.health, preparation, thread).work()

    def connect(self) -> None:
        """Fail at once on a wrong address, password, ACL or schema. From here on, an outage is waited out."""
        with Admin(self._config.kafka) as admin, suppress(Unavailable):
            admin.ensure(*output_topics(self._config))
        for source in self._config.sources:
            if any(monitor.format == "schema_registry" for monitor in source.monitors):
                with (
                    suppress(Unavailable, NoSuchTopic, RegistryUnavailable),
                    TopicReader(self._config.kafka, source.topic, last=20) as recent,
                ):
                    check_schemas(self._config.schema_registry, source.topic, recent)

    def run(self) -> None:
        """Work until `stop` is set, or until something fails that waiting would not mend."""
        self._supervisor.run(ready=f"alerts go to {self._config.alerts_topic}")
