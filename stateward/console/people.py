"""Who is signed in, and what they may do."""

from __future__ import annotations

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from stateward.client.oversight import Reach
from stateward.core.text import check_label

Permission = Literal["read", "start", "approve", "repair"]
PERMISSIONS: tuple[Permission, ...] = get_args(Permission)


class Grant(Reach):
    """Permissions, perhaps only for some workflows and tenants."""

    # A misspelt limit must not become no limit.
    model_config = ConfigDict(extra="forbid")
    can: list[Permission]


class Person(BaseModel):
    """`roles` say which requests are theirs to decide; `grants` say what they may do at all."""

    model_config = ConfigDict(frozen=True)
    name: Annotated[str, AfterValidator(lambda name: check_label("the name", name))]
    roles: list[Annotated[str, AfterValidator(lambda role: check_label("a role", role))]] = Field(
        default=[], max_length=100
    )
    every_role: bool = False
    grants: list[Grant]

    @property
    def deciding_roles(self) -> list[str] | None:
        return None if self.every_role else self.roles

    def reach(self, *permissions: Permission) -> list[Grant]:
        """The grants that give any of these permissions."""
        return [grant for grant in self.grants if set(grant.can) & set(permissions)]

    def may(self, permission: Permission, workflow: str, tenant: str | None) -> bool:
        return any(grant.covers(workflow, tenant) for grant in self.reach(permission))
