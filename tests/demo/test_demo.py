import os
import re
from itertools import islice

import numpy as np

from stream.cluster import clients
from stream.demo.traffic import TICK_MS, ticks
from tests.forward.servers import free_address
from tests.live import driftwire, eventually


def assert_tells_the_whole_story(demo):
    assert demo.returncode == 0, demo.stderr
    alerts = [
        re.match(r"\S+ +(\w+) +\w+ +(\w+) .*?(\w+):", line).groups() for line in demo.stdout.splitlines()
    ]
    incidents = [("accuracy", "classifier"), ("drift", "captions"), ("drift", "classifier")]
    for state in "firing", "resolved":
        assert sorted(alert[1:] for alert in alerts if alert[0] == state) == incidents
    cost = re.search(r"cost the classifier .*: ([\d.]+)% while it lasted, against ([\d.]+)%", demo.stderr)
    # 40% of the images are tilted, and the model is right on 71% of those and 95.5% of the others.
    assert np.allclose([float(figure) for figure in cost.groups()], [85.7, 95.5], atol=2.5)


def test_the_demo_shows_its_incidents_and_their_cost_and_removes_its_topics(broker, kafka):
    address = free_address()
    demo = driftwire("demo", "--bootstrap-servers", broker, "--http", address)
    assert_tells_the_whole_story(demo)
    assert f"Live page: http://{address}" in demo.stderr
    name = demo.stderr.split("from topic ")[1].split(".")[0]
    with clients.admin(kafka) as admin:
        eventually(lambda: not any(topic.startswith(name) for topic in admin.list_topics()), 10)


def test_the_demo_says_why_it_has_no_broker_and_runs_in_process(tmp_path):
    demo = driftwire("demo", env=os.environ | {"PATH": str(tmp_path)})
    assert "needs Java 17" in demo.stderr
    assert_tells_the_whole_story(demo)


def test_a_demo_that_stays_is_still_drifting_after_a_minute():
    told = []
    assert sum(1 for _ in islice(ticks(told.append, endless=True), 70_000 // TICK_MS)) == 700
    assert told[-1].startswith("Drift")
