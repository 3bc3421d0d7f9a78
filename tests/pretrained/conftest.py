import pytest

from tests.backbones import backbone_folder, photo_folder
from tests.helpers import make_spec


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    parent = tmp_path_factory.mktemp("backbones")
    return lambda family: backbone_folder(parent, family)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return photo_folder(tmp_path_factory.mktemp("photos"))


@pytest.fixture
def spec(backbone, photos):
    """Makes a small spec for the pretrained space."""

    def make(*families, space=None, **keys):
        space = {"backbones": [backbone(each) for each in families or ["resnet"]], "sizes": [32, 48]} | (space or {})
        small = {"data": {"source": photos}, "budget": {"children": 6}, "training": {"epochs": 2, "batch_size": 16}}
        return make_spec(**small | {"space": space, "final": {"epochs": 2}} | keys)

    return make
