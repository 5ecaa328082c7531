import json
from importlib import import_module
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("package", "name", "upstream"),
    [
        ("tf2_msgs", "TFMessage", "RIHS01_e369d0f05a23ae52"),
        ("vision_msgs", "Detection3DArray", "RIHS01_793f5eab9595ac1c"),
        ("vision_msgs", "LabelInfo", "RIHS01_3d37df4015cdf660"),
    ],
)
def test_generated_types_have_the_upstream_hashes(package, name, upstream):
    prefix = Path(import_module(package).__file__).parents[4]
    description = prefix / "share" / package / "msg" / f"{name}.json"
    assert json.loads(description.read_text())["type_hashes"][0]["hash_string"].startswith(upstream)
