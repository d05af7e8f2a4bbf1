"""Ask an API server who holds a token, and whether they may read one of our resources."""

import asyncio
import functools
import itertools
import ssl
from typing import NamedTuple

import msgspec
from attrs import evolve

from exporter.sources.live.api import Api, ApiError

# Not our URL paths: every authenticated user may get /api/*.
GROUP = "hypershift-exporter.io"
_DEADLINE = 4  # Two reviews fit into Prometheus's usual timeout.
MOST_ACCOUNTS = 100  # of one user, since each takes a review


class _User(msgspec.Struct):
    username: str = ""
    uid: str = ""
    groups: list[str] = msgspec.field(default_factory=list)
    extra: dict[str, list[str]] = msgspec.field(default_factory=dict)  # OpenShift puts a token's scopes here.


class _Rule(msgspec.Struct, rename="camel"):
    resources: list[str] | None = None
    resource_names: list[str] | None = None
    api_groups: list[str] | None = None


class _Status(msgspec.Struct, rename="camel"):
    authenticated: bool = False
    user: _User = msgspec.field(default_factory=_User)
    allowed: bool = False
    resource_rules: list[_Rule] | None = None


class _Review(msgspec.Struct):
    status: _Status


class Verdict(NamedTuple):
    user: str
    is_allowed: bool  # to get the resource under any name
    accounts: frozenset[str] = frozenset()  # that they may get by name, if they may not get all
    uid: str = ""


class AccessReviews:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.cluster = api.endpoint.digest()

    async def review(self, token: str, resource: str) -> Verdict | None:
        """Return None if the token is nobody's."""
        status = await self._create("authentication", "TokenReview", {"token": token})
        if not status.authenticated:
            return None
        user, accounts = status.user, list[str]()
        is_allowed = await self._may_get(user, resource)
        if resource == "accounts" and not is_allowed:
            named = await self._accounts_in_rules(token)
            answers = await asyncio.gather(*(self._may_get(user, resource, name) for name in named))
            accounts = list(itertools.compress(named, answers))
        return Verdict(user.username, is_allowed, frozenset(accounts), user.uid)

    async def _may_get(self, user: _User, resource: str, name: str = "") -> bool:
        spec = {
            "user": user.username,
            "uid": user.uid,
            "groups": user.groups,
            "extra": user.extra,
            "resourceAttributes": {"verb": "get", "group": GROUP, "resource": resource, "name": name},
        }
        return (await self._create("authorization", "SubjectAccessReview", spec)).allowed

    async def _accounts_in_rules(self, token: str) -> list[str]:
        """The accounts named in the user's rules, which only the user can list.

        They are only candidates, since a RoleBinding's rules are among them.
        """

        async def authorize(_was_refused: bool) -> str:
            return f"Bearer {token}"

        try:
            async with Api(
                evolve(self._api.endpoint, tls=self._trust, authorize=authorize, headers=())
            ) as api:
                status = await _post(api, "authorization", "SelfSubjectRulesReview", {"namespace": "default"})
        except ApiError as error:
            if error.reason in ("forbidden", "unauthorized"):
                return []
            raise
        names = {
            name
            for rule in status.resource_rules or ()
            if {GROUP, "*"} & set(rule.api_groups or ()) and {"accounts", "*"} & set(rule.resources or ())
            for name in rule.resource_names or ()
        }
        return sorted(names)[:MOST_ACCOUNTS]

    @functools.cached_property
    def _trust(self) -> ssl.SSLContext:
        """Our TLS settings without our client certificate, which the API server would prefer to a token."""
        ours = self._api.endpoint.tls
        context = ssl.create_default_context(cadata=b"".join(ours.get_ca_certs(binary_form=True)) or None)
        context.check_hostname, context.verify_mode = ours.check_hostname, ours.verify_mode
        context.verify_flags = ours.verify_flags
        return context

    async def _create(self, area: str, kind: str, spec: object) -> _Status:
        try:
            return await _post(self._api, area, kind, spec)
        except ApiError as error:
            if error.reason != "forbidden":
                raise
            advice = "bind the ClusterRole system:auth-delegator to it"
            raise ApiError("forbidden", f"the exporter may not create a {kind}; {advice}") from None


async def _post(api: Api, area: str, kind: str, spec: object) -> _Status:
    version = f"{area}.k8s.io/v1"
    review = msgspec.json.encode({"apiVersion": version, "kind": kind, "spec": spec})
    reply = await api.post(f"/apis/{version}/{kind.lower()}s", review, deadline=_DEADLINE)
    try:
        return msgspec.json.decode(reply, type=_Review).status
    except (msgspec.DecodeError, UnicodeError):
        raise ApiError("garbled", f"the reply is not a {kind}") from None
