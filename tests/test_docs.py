"""Each page's `sh` and `python` blocks, in order, in a folder with the files that they mention."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers import ROOT, provided, redrawn, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SMALL_BUDGETS = {
    r"edgecnn fit ": "edgecnn fit --time 1s ",
    r"(?m)^scripts/.*": "",  # CI runs these itself
}


def blocks(page):
    return re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", page.read_text("utf-8"))


@pytest.mark.heavy
@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_examples(page, exported, digits, tmp_path):
    import cv2

    for kind in sorted((provided("DATA") / "flowers" / "train").iterdir())[:3]:
        (tmp_path / "photos" / kind.name).mkdir(parents=True)
        for path in sorted(kind.iterdir())[:20]:
            shutil.copy(path, tmp_path / "photos" / kind.name)
    shutil.copy(path, tmp_path / "photo.jpg")
    seven = digits[0][digits[1] == 7][0]
    (tmp_path / "seven.png").write_bytes(redrawn(seven, np.random.default_rng(0)))
    clip = cv2.VideoWriter(
        str(tmp_path / "clip.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 10, (64, 64)
    )
    clip.write(np.asarray(Image.fromarray(seven).convert("RGB").resize((64, 64))))
    clip.release()
    shutil.copytree(exported["fp32"].parent, tmp_path / "exports")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, code in blocks(page):
        for pattern, smaller in SMALL_BUDGETS.items():
            code = re.sub(pattern, smaller, code)
        if name := re.match(r"# (\w+\.py)\n", code):
            (tmp_path / name[1]).write_text(code)
            continue
        command = ("sh", "-ec") if language == "sh" else (sys.executable, "-c")
        said = run(*command, code, cwd=tmp_path, env={**os.environ, "PATH": path})
        assert said or "print(" not in code


@pytest.mark.parametrize("page", [*PAGES, *(ROOT / "models").glob("*.md")], ids=lambda p: p.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
