import io

import pytest

from harness.audit.image_search import CHUNK_BYTES, search_files
from tests.sandbox.archives import archive_of, entry


@pytest.mark.parametrize("before", [0, CHUNK_BYTES - 3, CHUNK_BYTES])
def test_a_text_is_found_wherever_the_chunks_end(before):
    files = archive_of(entry("a", b"nee"), entry("b", b"dle"), entry("c", bytes(before) + b"needle"))
    assert search_files(io.BytesIO(files), {"one": ["other", "needle"], "two": ["absent"]}) == {"one": "/c"}
