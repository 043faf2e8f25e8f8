"""An array whose chunks lie on one client's cluster."""

from typing import Any

import dask.array as da
from distributed import Client


class ClusterArray(da.Array):
    """Dask would look for the chunks through the default client, which may be another or none."""

    _client: Client

    @classmethod
    def of(cls, array: da.Array, client: Client) -> "ClusterArray":
        bound = cls(array.dask, array.name, array.chunks, meta=array)
        bound._client = client
        return bound

    def compute(self, **options: Any) -> Any:
        return super().compute(**{"scheduler": self._client, **options})

    def persist(self, **options: Any) -> "ClusterArray":
        return self.of(self._client.persist(self, **options), self._client)
