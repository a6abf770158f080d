"""The parts of a Dask frame. Dask is imported only with this package."""

from gamlab.data.distributed.partitions import DaskPartitions

__all__ = ["DaskPartitions"]
