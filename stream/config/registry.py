"""Where schemas come from."""

from pathlib import Path
from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from monitors.strict import Strict


class RegistryConfig(Strict):
    url: str = Field(pattern=r"^https?://[^\s/]\S*$", description="A Confluent-compatible schema registry.")
    username: str | None = Field(
        None, description="For basic authentication; on Confluent Cloud, the API key."
    )
    password: SecretStr | None = Field(None, description="Its password, or the API secret.")
    token: SecretStr | None = Field(None, description="A bearer token, in place of those two.")
    ca_file: Path | None = Field(None, description="PEM file of trusted CAs; otherwise the system's.")

    @field_validator("url")
    @classmethod
    def _holds_no_secret(cls, url: str) -> str:
        if "@" in url:
            raise ValueError("put credentials under username and password, not in the url")
        return url

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if (self.username is None) != (self.password is None) or (self.token and self.username):
            raise ValueError("give username and password together, or a token, or neither")
        return self
