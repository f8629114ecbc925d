"""Tar streams, as the engine would send them."""

import io
import tarfile


def entry(name, content=b"", kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, "events.jsonl" * (kind in (tarfile.SYMTYPE, tarfile.LNKTYPE))
    info.size = len(content) if info.isreg() else 0
    return info, content


def archive_of(*entries):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()
