"""The running count of a guest's bound volumes and load balancers."""

from collections import Counter
from collections.abc import Hashable

from exporter.fleet.plane import Plane
from exporter.metering.meters import LOAD_BALANCER, STORAGE
from exporter.metering.readings import Provisions
from exporter.model.kinds import Kind
from exporter.model.workloads import Holding
from exporter.showback.holdings.requests import holding_requests

_KIND_OF_METER = {STORAGE.key: Kind.PersistentVolumeClaim, LOAD_BALANCER.key: Kind.Service}


class ProvisionCount:
    def __init__(self, plane: Plane) -> None:
        self.stores = {meter: plane.stores[kind] for meter, kind in _KIND_OF_METER.items()}
        self._levels = {meter: Counter[str]() for meter in _KIND_OF_METER}
        plane.followers.append(self._apply)

    def revision(self, now: float) -> Hashable:
        """Changes whenever `known` would."""
        return tuple([store.is_current(now) and (store, store.version) for store in self.stores.values()])

    def known(self, now: float) -> Provisions:
        return {
            meter: self._levels[meter]
            for meter, store in self.stores.items()
            if store.is_current(now) and not store.first_malformed()
        }

    def _apply(self, old: object, new: object) -> None:
        if isinstance(old, Holding):
            self._add(old, -1)
        if isinstance(new, Holding):
            self._add(new, 1)

    def _add(self, holding: Holding, sign: int) -> None:
        for request in holding_requests(holding):
            if (levels := self._levels.get(request.meter)) is not None:
                levels[request.storage_class] += sign * request.level
                if not levels[request.storage_class]:
                    del levels[request.storage_class]
