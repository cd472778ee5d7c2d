"""What `check --requirements` lists."""

import pytest

from stream.cluster.topics import requirements_text
from stream.config.deployment import Config


@pytest.mark.parametrize(("topics", "shared"), [(1, []), (30, ["d.shared-judge"])])
def test_every_transactional_id_and_its_group_is_listed_once(topics, shared):
    monitors = [{"name": f"m{n}", "topic": f"t{n}", "fields": {"logits": "z"}} for n in range(topics)]
    config = Config(name="d", monitors=monitors)
    acls = [tuple(line.split()) for line in requirements_text(config).split("\n\n")[1].splitlines()[1:]]
    ids = [*(source.judge_id for source in config.sources), *shared]
    assert [name for _, kind, name in acls if kind == "TransactionalId"] == ids
    assert {("Read", "Group", name) for name in ids} < set(acls)
    assert len(acls) == len(set(acls))
