"""The manual's pages, and the blocks of code on them."""

import re

from harness import ROOT

PAGES = [*ROOT.glob("README.md"), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.S | re.M)
