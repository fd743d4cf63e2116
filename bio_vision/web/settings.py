"""Settings of the web page's server."""

import re
from typing import Self

from pydantic import ConfigDict, model_validator

from bio_vision.core.setting_field import SettingGroup, setting

TOKEN_PATTERN = re.compile(r"[\w.~-]{16,256}", re.ASCII)


class WebSettings(SettingGroup):
    web_host: str = setting(
        "127.0.0.1",
        "The address or host name on which the page listens. Any but loopback needs a token.",
    )
    web_port: int = setting(
        8420,
        "The page's port. By default each further camera takes the next. 0 selects a free one.",
        low=0,
        high=65535,
    )


class TokenSettings(SettingGroup):
    """Apart from WebSettings, because a ROS parameter is readable by every peer."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    web_token: str = setting(
        "",
        "The page's secret, which is then needed on loopback too. Empty generates one for each "
        "launch, where one is needed. It is not a ROS parameter.",
    )

    @model_validator(mode="after")
    def _check_token(self) -> Self:
        if self.web_token and not TOKEN_PATTERN.fullmatch(self.web_token):
            raise ValueError("web_token must be 16 to 256 letters, digits or any of _ . ~ -")
        return self
