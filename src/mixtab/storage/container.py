"""A netCDF file with a checksum after its last byte, where other readers ignore it."""

import hashlib
import json
import threading
from pathlib import Path
from typing import Any

import netCDF4
import xarray as xr

from mixtab.writing import PathLike, replacing

_MARK = b"\nmixtab sha256 "
_DIGEST_LENGTH = 64
_COMPRESSED_FROM = 20_000  # bytes; the index of a compressed variable takes a few thousand
_NETCDF = threading.Lock()  # the library is not safe in threads
# These can be large, and follow from the model and the draws.
_ONLY_FOR_ARVIZ = ("log_likelihood", "posterior_predictive", "membership")


def write(path: PathLike, tree: xr.DataTree, description: dict[str, Any]) -> None:
    tree = tree.copy()
    tree.attrs = {**tree.attrs, "mixtab": json.dumps(description, separators=(",", ":"))}
    encoding = {
        node.path: {
            name: {"zlib": True, "complevel": 1, "shuffle": True}
            for name, array in node.to_dataset().data_vars.items()
            if array.nbytes > _COMPRESSED_FROM and array.dtype.kind in "bif"
        }
        for node in tree.subtree
    }
    with replacing(path) as draft:
        with _NETCDF:
            tree.to_netcdf(draft, engine="netcdf4", encoding=encoding)
        with draft.open("r+b") as file:
            file.write(_MARK + hashlib.file_digest(file, "sha256").hexdigest().encode())


def read(path: Path) -> tuple[xr.DataTree, dict[str, Any] | None, bool]:
    """The groups, mixtab's description of them, and whether the file has a checksum.

    The bytes are read first: given a path, netCDF could answer from an earlier file of that name that is still open.
    """
    content = memoryview(path.read_bytes())
    end = max(len(content) - len(_MARK) - _DIGEST_LENGTH, 0)
    has_checksum = content[end : end + len(_MARK)] == _MARK
    if has_checksum and hashlib.sha256(content[:end]).hexdigest().encode() != content[-_DIGEST_LENGTH:]:
        raise ValueError("its checksum does not match")
    with _NETCDF, netCDF4.Dataset("saved fit", memory=content) as file:
        if "mixtab" not in file.ncattrs():
            return xr.DataTree(), None, has_checksum
        return xr.DataTree.from_dict(_groups(file)), json.loads(file.getncattr("mixtab")), has_checksum


def _groups(group: netCDF4.Dataset) -> dict[str, xr.Dataset]:
    store = xr.backends.NetCDF4DataStore(group)
    found = {group.path: xr.open_dataset(store, decode_times=False, decode_timedelta=False).load()}
    found[group.path].set_close(None)
    for name, child in group.groups.items():
        if name not in _ONLY_FOR_ARVIZ:
            found |= _groups(child)
    return found
