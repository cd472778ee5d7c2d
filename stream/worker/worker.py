"""A worker: a scorer and a candidate judge for each source."""

import threading
from contextlib import suppress

from stream.basics.errors import Unavailable
from stream.cluster.admin import Admin
from stream.cluster.reader import NoSuchTopic, TopicReader
from stream.cluster.topics import output_topics
from stream.config.actuals import actuals_sources
from stream.config.deployment import Config
from stream.decoding import RegistryUnavailable
from stream.decoding.encodings import check_schemas
from stream.service.health import SourceHealth, WorkerHealth
from stream.service.supervised import Supervisor
from stream.worker.actuals import actuals_scoring
from stream.worker.judging import JudgeElection
from stream.worker.scoring import scoring


class Worker:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.health = WorkerHealth({source.topic: SourceHealth() for source in config.sources})
        self.stop = threading.Event()
        self._supervisor = Supervisor(self.health, self.stop)
        for source in config.sources:
            health = self.health.sources[source.topic]
            self._supervisor.add(f"scorer of {source.topic}", scoring(config, source, health))
            for actuals in actuals_sources(source):
                name = f"scorer of {actuals.topic} for {source.topic}"
                self._supervisor.add(name, actuals_scoring(config, actuals))
            self._supervisor.add(f"judge of {source.topic}", JudgeElection(config, source, self.health).work)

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
