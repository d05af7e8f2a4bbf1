"""Ask an API server who holds a token, and whether they may read one of our resources."""

import msgspec

from exporter.sources.live.api import Api, ApiError

# Not our URL paths: every authenticated user may get /api/*.
GROUP = "hypershift-exporter.io"
_DEADLINE = 4  # Two reviews fit into Prometheus's usual timeout.


class _User(msgspec.Struct):
    username: str = ""
    uid: str = ""
    groups: list[str] = msgspec.field(default_factory=list)
    extra: dict[str, list[str]] = msgspec.field(default_factory=dict)  # OpenShift puts a token's scopes here.


class _Status(msgspec.Struct):
    authenticated: bool = False
    user: _User = msgspec.field(default_factory=_User)
    allowed: bool = False


class _Review(msgspec.Struct):
    status: _Status


class AccessReviews:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.cluster = api.endpoint.digest()

    async def review(self, token: str, resource: str) -> tuple[str, bool] | None:
        """Return the user's name and whether they may get the resource, or None if the token is nobody's."""
        status = await self._create("authentication", "TokenReview", {"token": token})
        if not status.authenticated:
            return None
        user = status.user
        spec = {
            "user": user.username,
            "uid": user.uid,
            "groups": user.groups,
            "extra": user.extra,
            "resourceAttributes": {"verb": "get", "group": GROUP, "resource": resource},
        }
        return user.username, (await self._create("authorization", "SubjectAccessReview", spec)).allowed

    async def _create(self, area: str, kind: str, spec: object) -> _Status:
        version = f"{area}.k8s.io/v1"
        review = msgspec.json.encode({"apiVersion": version, "kind": kind, "spec": spec})
        try:
            reply = await self._api.post(f"/apis/{version}/{kind.lower()}s", review, deadline=_DEADLINE)
            return msgspec.json.decode(reply, type=_Review).status
        except ApiError as error:
            if error.reason != "forbidden":
                raise
            advice = "bind the ClusterRole system:auth-delegator to it"
            raise ApiError("forbidden", f"the exporter may not create a {kind}; {advice}") from None
        except (msgspec.DecodeError, UnicodeError):
            raise ApiError("garbled", f"the reply is not a {kind}") from None
