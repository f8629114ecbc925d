"""An archive is data: whatever its layout, it gives no image a name."""

import hashlib
import io
import json
import secrets
import tarfile

import pytest

from harness.errors import SetupError, UsageError
from harness.images.docker_store import DockerImageStore
from harness.images.saved import copy_without_tags
from harness.sandbox.docker.engine import DockerEngine

LAYER = bytes(1024)


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def encoded(document):
    return json.dumps(document).encode()


def archive_of(entries, mode="w"):
    """An entry whose content is text is a link."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name, content in entries:
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, content
                archive.addfile(entry)
            else:
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def layouts(tag):
    """Returns an image's id, and archives that each try to give it `tag`."""
    rootfs = {"type": "layers", "diff_ids": [digest(LAYER)]}
    config = encoded({"os": "linux", "config": {"Labels": {"only": secrets.token_hex(8)}}, "rootfs": rootfs})
    manifest = encoded({"config": {"digest": digest(config)}, "layers": [{"digest": digest(LAYER)}]})
    blobs = [(f"blobs/{digest(blob).replace(':', '/')}", blob) for blob in (config, LAYER, manifest)]
    image = {"Config": blobs[0][0], "Layers": [blobs[1][0]]}
    plain, tagged = ("manifest.json", encoded([image])), encoded([image | {"RepoTags": [tag]}])
    names = {"io.containerd.image.name": tag, "org.opencontainers.image.ref.name": tag}
    index = ("index.json", encoded({"manifests": [{"digest": digest(manifest), "annotations": names}]}))
    linked_layer = encoded([image | {"RepoTags": [tag], "Layers": ["a/layer.tar"]}])
    repository, version = tag.split(":")
    tries = {
        "classic": [("manifest.json", tagged)],
        "linked layer": [("manifest.json", linked_layer), ("a/layer.tar", f"../{blobs[1][0]}")],
        "letter case": [("manifest.json", encoded([image | {"repotags": [tag]}]))],
        "twice": [plain, ("./manifest.json", tagged)],
        "absolute": [plain, ("/manifest.json", tagged)],
        "roundabout": [plain, ("blobs/../manifest.json", tagged)],
        "repositories": [plain, ("repositories", encoded({repository: {version: "a"}}))],
        "both": [("manifest.json", tagged), index],
        "OCI": [index, ("oci-layout", b'{"imageLayoutVersion": "1.0.0"}')],
        "link": [plain, ("another", tagged), ("manifest.json", "another")],
        "linked folder": [plain, ("here", "."), ("here/manifest.json", tagged)],
    }
    return digest(config), {name: [*blobs, *entries] for name, entries in tries.items()}


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_no_layout_gets_a_tag_past_the_copy(mode):
    image, archives = layouts("conch-eval:cell-stolen")
    for layout, entries in archives.items():
        copy = io.BytesIO()
        (saved,) = copy_without_tags(io.BytesIO(archive_of(entries, mode)), copy)
        copy.seek(0)
        with tarfile.open(fileobj=copy) as copied:
            assert image in saved.ids and all(entry.isreg() for entry in copied), layout
            tagged = {entry.name for entry in copied if b"stolen" in copied.extractfile(entry).read()}
        assert tagged <= {"another", "here/manifest.json"}, layout  # which no engine reads, with the links gone


def test_an_archive_cannot_claim_the_id_of_another_image():
    image, archives = layouts("conch-eval:cell-stolen")
    wanted = digest(b"the manifest of the user's own image")
    forged = [
        (f"blobs/{wanted.replace(':', '/')}", encoded({"config": {"digest": image}})),
        ("index.json", encoded({"manifests": [{"digest": wanted}]})),
    ]
    (saved,) = copy_without_tags(io.BytesIO(archive_of(archives["classic"] + forged)), io.BytesIO())
    assert saved.ids == {image}


def test_an_archive_that_is_cut_short_or_has_no_image_never_reaches_the_engine(mock_engine, tmp_path):
    whole = archive_of(layouts("a:b")[1]["classic"])
    for content, kind, said in [
        (whole[:2100], SetupError, "Save or download it again"),
        (archive_of([("repositories", b"{}")]), UsageError, "is not an image archive"),
    ]:
        (tmp_path / "images.tar").write_bytes(content)
        with pytest.raises(kind, match=said):
            DockerImageStore(DockerEngine()).load(tmp_path / "images.tar")
    assert not mock_engine.asked("/images/load")


@pytest.mark.container
def test_the_engine_gets_the_image_and_not_its_tag(engine, tmp_path):
    tag = f"conch-eval-tests:{secrets.token_hex(8)}"
    image, archives = layouts(tag)
    del archives["OCI"], archives["both"]  # whose manifests are too bare for an engine that reads them
    try:
        for layout, entries in archives.items():
            (tmp_path / "images.tar").write_bytes(archive_of(entries))
            (loaded,) = DockerImageStore(engine).load(tmp_path / "images.tar")
            assert (DockerImageStore(engine).find(image), engine.image_id(tag)) == (loaded, None), layout
        list(engine.api.load_image(archive_of(archives["classic"])))  # positive control
        assert engine.image_id(tag)
    finally:
        engine.api.remove_image(DockerImageStore(engine).find(image), force=True)
