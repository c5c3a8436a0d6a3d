"""Where downloads are kept, and where a machine with no network looks for them."""

import os
from pathlib import Path


def cache_folder() -> Path:
    import pooch  # of the export extra

    return Path(os.environ.get("EDGECNN_CACHE") or pooch.os_cache("edgecnn"))
