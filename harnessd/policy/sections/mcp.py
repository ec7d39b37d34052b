"""The `[mcp]` table: the MCP servers that a project requires."""

from typing import Annotated

from pydantic import AfterValidator, Field

from harnessd.policy.sections.base import AlwaysTrusted, PolicySection


def _validate_http_url(url: str) -> str:
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("an MCP server's URL must start with http:// or https://")
    return url


class Mcp(PolicySection):
    servers: Annotated[list[str], AlwaysTrusted] = Field(default_factory=list)
    """The MCP servers that the project requires. A session starts with a warning if one is not
    registered."""
    urls: dict[str, Annotated[str, AfterValidator(_validate_http_url)]] = Field(
        default_factory=dict
    )
    """URLs by server name, which `harnessd install` uses to register missing servers. A server
    listed here is required."""
    message: Annotated[str, AlwaysTrusted] = ""
    """Text that is shown with the warning about a missing server."""

    @property
    def required_servers(self) -> list[str]:
        return list(dict.fromkeys([*self.servers, *self.urls]))
