"""Archives from Python's own libraries."""

import gzip
import io
import tarfile
import zipfile


def pack(kind, files):
    out = io.BytesIO()
    if kind.startswith("zip"):
        method = zipfile.ZIP_STORED if kind == "zip, stored" else zipfile.ZIP_DEFLATED
        with zipfile.ZipFile(out, "w", method, compresslevel=1) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
        return out.getvalue()
    style = tarfile.GNU_FORMAT if kind == "tar" else tarfile.PAX_FORMAT
    with tarfile.open(fileobj=out, mode="w", format=style) as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return gzip.compress(out.getvalue(), 1, mtime=0) if kind == "tar.gz" else out.getvalue()


KINDS = ["tar", "tar, pax", "tar.gz", "zip", "zip, stored"]
