"""Lists of class names."""

import json
from pathlib import Path

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.io.text import read_text


def read_class_names(path: Path) -> dict[int, str]:
    """Return names by class id, from YOLO's `data.yaml`, a COCO file, or a text file with one name per line."""
    with wrap_read_errors(path):
        text = read_text(path)
        if path.suffix.lower() == ".json":
            names = {category["id"]: category["name"] for category in json.loads(text)["categories"]}
        elif path.suffix.lower() in (".yaml", ".yml"):
            from scanmend.app.io.yaml_files import parse_yaml

            names = parse_yaml(text).get("names") or {}
        else:
            names = dict(enumerate(line for line in text.splitlines() if line.strip()))
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(class_id): str(name).strip() for class_id, name in pairs}
