"""A real Apache Kafka on loopback, from Apache's own jars, for the demo, the tests and the benchmarks."""

import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from platformdirs import user_cache_path

from stream.basics.errors import Failure

VERSION = "4.4.0"
CLUSTER_ID = "ZHJpZnR3aXJlLWxvY2FsMQ"
POM = """<project xmlns="http://maven.apache.org/POM/4.0.0"><modelVersion>4.0.0</modelVersion>
<groupId>driftwire</groupId><artifactId>broker</artifactId><version>1</version><dependencies>
<dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{version}</version></dependency>
<dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
</dependencies></project>"""
# Runs its arguments, and kills them when standard input closes: that is, however the parent ends.
DIES_WITH_PARENT = ["sh", "-c", 'exec 3<&0; (read _ <&3; kill -9 $$) & exec "$@"', "sh"]


class NoBroker(Failure):
    """This machine cannot start one."""


class LocalBroker:
    """A cluster with free ports and a temporary folder, both given up on exit. It needs Java 17.

    `listeners` adds named listeners with their protocols, beside the plain one at `address`. `plugins` is a
    folder of compiled classes that the `properties` may name.
    """

    def __init__(
        self, *, nodes: int = 1, properties: Mapping[str, object] = {}, listeners: Mapping[str, str] = {},
        version: str = VERSION, plugins: Path | None = None,
    ) -> None:  # fmt: skip
        self._version, self._plugins = version, [plugins] if plugins else []
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **listeners}
        self._properties = properties
        ports = iter(free_ports(nodes * len(self._protocols)))
        self.addresses = [
            {name: f"127.0.0.1:{next(ports)}" for name in self._protocols} for _ in range(nodes)
        ]
        self.address = ",".join(node["PLAINTEXT"] for node in self.addresses)
        self.processes: dict[int, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        if not shutil.which("java") or not shutil.which("sh"):
            raise NoBroker("a local Kafka needs Java 17 or newer and a POSIX shell on PATH")
        classes = ":".join(map(str, [jars(self._version) / "*", *self._plugins]))
        self._java = ["java", "-Xmx768m", "-cp", classes, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        self._folder = Path(tempfile.mkdtemp(prefix="driftwire-kafka-"))
        with ExitStack() as on_failure:
            on_failure.push(self)
            for node in range(len(self.addresses)):
                self._format(node)
                self.start(node)
            self.wait()
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        for node in list(self.processes):
            self.kill(node)
        shutil.rmtree(self._folder, ignore_errors=True)

    def start(self, node: int = 0) -> None:
        with (self._folder / f"{node}.log").open("ab") as log:
            command = [
                *DIES_WITH_PARENT,
                *self._java,
                "kafka.Kafka",
                str(self._folder / f"{node}.properties"),
            ]
            self.processes[node] = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
            )

    def kill(self, node: int = 0) -> None:
        self.processes.pop(node).communicate()

    def wait(self, timeout_s: float = 120) -> None:
        """Return once every started node answers a request."""
        deadline = time.monotonic() + timeout_s
        for node, process in self.processes.items():
            while not _answers(self.addresses[node]["PLAINTEXT"]):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise NoBroker(
                        f"Kafka did not start: {_main_error((self._folder / f'{node}.log').read_text())}"
                    )
                time.sleep(0.1)

    def _format(self, node: int) -> None:
        copies = len(self.addresses)
        properties = {
            "process.roles": "broker,controller",
            "node.id": node,
            "controller.quorum.voters": ",".join(
                f"{i}@{a['CONTROLLER']}" for i, a in enumerate(self.addresses)
            ),
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses[node].items()),
            "listener.security.protocol.map": ",".join(f"{k}:{v}" for k, v in self._protocols.items()),
            "log.dirs": self._folder / str(node),
            "default.replication.factor": copies,
            "min.insync.replicas": copies // 2 + 1,
            "offsets.topic.replication.factor": copies,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": copies,
            "transaction.state.log.min.isr": copies // 2 + 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            **self._properties,
        }
        path = self._folder / f"{node}.properties"
        path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        tool = ["-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID]
        _run([*self._java, *tool, "-c", str(path)], "Kafka needs Java 17 or newer, and did not start")


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def _answers(address: str) -> bool:
    host, port = address.split(":")
    with suppress(OSError), socket.create_connection((host, int(port)), timeout=5) as connection:
        connection.sendall(bytes.fromhex("0000000a 0012 0000 00000001 ffff"))  # ApiVersions, version 0
        return bool(connection.recv(1))
    return False


def jars(version: str) -> Path:
    """The folder of a release's jars, which are fetched once."""
    folder = user_cache_path("driftwire", ensure_exists=True) / f"kafka-{version}"
    if not folder.is_dir():
        if not shutil.which("mvn"):
            raise NoBroker("a local Kafka needs Maven (`mvn`) on PATH, to fetch its jars once")
        print(f"Fetching Apache Kafka {version} into {folder} (about 50 MB, once)", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=folder.parent) as work:
            (pom := Path(work, "pom.xml")).write_text(POM.format(version=version))
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
            _run(["mvn", "-q", "-B", "-f", str(pom), goal], "Maven could not fetch Kafka")
            with suppress(OSError):  # another process got there first
                Path(work, "target", "dependency").rename(folder)
    return folder


def _run(command: Sequence[str], failure: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise NoBroker(f"{failure}: {_main_error(done.stdout + done.stderr)}")


def _main_error(output: str) -> str:
    lines = output.strip().splitlines() or ["it printed nothing"]
    return next((line for line in lines if "Exception" in line or "error" in line.lower()), lines[-1])[:300]
