import tarfile

import pytest


@pytest.fixture(scope="session")
def unpacked():
    return {}


@pytest.fixture
def files(release, unpacked, tmp_path_factory, monkeypatch):
    """The working directory holds the release's files. A test that would change one copies it first."""
    if release not in unpacked:
        unpacked[release] = tmp_path_factory.mktemp(release.name)
        with tarfile.open(release / "files.tar.xz") as archive:
            archive.extractall(unpacked[release], filter="data")
    monkeypatch.chdir(unpacked[release])
    monkeypatch.setenv("XDG_CACHE_HOME", str(unpacked[release] / "cache"))
