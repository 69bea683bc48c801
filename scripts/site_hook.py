"""A hook for MkDocs. The pages link to files of the checkout, which the site gets as pages of its own."""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
AT_THE_TOP = {"index.md": "README.md", "CHANGELOG.md": "CHANGELOG.md", "CONTRIBUTING.md": "CONTRIBUTING.md"}
LINK = re.compile(r"(?<=\]\()(?!http|#)[^)#]+")


def on_files(files, config):
    for page, name in AT_THE_TOP.items():
        files.append(File.generated(config, page, abs_src_path=str(ROOT / name)))
    sources = [_source(file.src_uri) for file in files.documentation_pages()]
    targets = {(page.parent / link).resolve() for page in sources for link in LINK.findall(page.read_text())}
    for target in sorted(
        target for target in targets if target.exists() and _page(target).startswith("source/")
    ):
        names = (
            str(file.relative_to(target))
            for file in target.rglob("*")
            if file.is_file() and file.suffix != ".pyc"
        )
        text = "\n".join(sorted(names)) if target.is_dir() else target.read_text()
        content = f"# {target.relative_to(ROOT)}\n\n`````\n{text}\n`````\n"
        files.append(File.generated(config, _page(target), content=content))
    return files


def on_page_markdown(markdown, page, **_):
    def moved(link):
        target = (_source(page.file.src_uri).parent / link[0]).resolve()
        return os.path.relpath(_page(target), Path(page.file.src_uri).parent)

    return markdown if page.file.src_uri.startswith("source/") else LINK.sub(moved, markdown)


def _source(page):
    return ROOT / AT_THE_TOP[page] if page in AT_THE_TOP else DOCS / page


def _page(target):
    if target.is_relative_to(DOCS):
        return str(target.relative_to(DOCS))
    name = str(target.relative_to(ROOT))
    return next((page for page, top in AT_THE_TOP.items() if top == name), f"source/{name}.md")
