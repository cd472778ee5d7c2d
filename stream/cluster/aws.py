"""Amazon MSK's IAM login. kafka-python signs it; this finds the credentials and the region."""

import os
import re
from functools import cache
from typing import Any

from kafka.net.sasl import register_sasl_mechanism
from kafka.net.sasl.msk import AwsMskIamClient, SaslMechanismAwsMskIam

from stream.basics.errors import BadUsage, Failure

try:
    from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]
    from botocore.session import Session  # type: ignore[import-untyped]
except ImportError:
    raise BadUsage('AWS_MSK_IAM needs botocore: pip install ".[msk]" in the clone') from None


def iam_settings(profile: str | None) -> dict[str, Any]:
    register_sasl_mechanism("AWS_MSK_IAM", IamLogin, overwrite=True)
    return {"sasl_plain_username": profile}  # a mechanism is given only the client's own settings


class IamLogin(SaslMechanismAwsMskIam):  # type: ignore[misc]
    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        self._profile = config["sasl_plain_username"]

    def _build_client(self) -> AwsMskIamClient:
        try:
            session = _session(self._profile)
            region = _region(self.host, session)
            if not (credentials := session.get_credentials()):
                raise Failure(
                    "AWS_MSK_IAM found no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY "
                    "or kafka.sasl.aws_profile, or give this process an IAM role"
                )
            keys = credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise Failure(f"AWS_MSK_IAM could not get AWS credentials: {error}") from None
        return AwsMskIamClient(self.host, keys.access_key, keys.secret_key, region, keys.token)


@cache
def _session(profile: str | None) -> Session:
    """Shared by all connections, since it keeps a role's credentials and renews them."""
    return Session(profile=profile)


def _region(host: str, session: Session) -> str:
    """A login is signed for the cluster's region, which need not be the one that this process runs in."""
    named = re.search(
        r"\.([a-z]{2,4}(?:-[a-z]+)+-\d+)\.(?:vpce\.)?(?:amazonaws\.|api\.aws|on\.aws)", host.lower()
    )
    region = named[1] if named else os.environ.get("AWS_REGION") or session.get_config_variable("region")
    if not region:
        raise Failure(f"AWS_MSK_IAM cannot tell the cluster's region from the name {host}; set AWS_REGION")
    return str(region)
