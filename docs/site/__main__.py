"""Build the manual's site: `python -m docs.site [FOLDER]`. Any warning fails the build."""

import shutil
import sys
import tempfile
from pathlib import Path

from sphinx.cmd.build import build_main

from docs.site import reference

SITE = Path(__file__).resolve().parent
ROOT = SITE.parents[1]
# Every other page in docs/ is a how-to page.
MEASUREMENTS = ["docs/performance.md", "docs/accuracy.md"]
INTERNALS = ["docs/architecture.md", "CONTRIBUTING.md", "CHANGELOG.md"]


def contents(source: Path) -> dict[str, list[str]]:
    """The pages under each heading of the sidebar."""

    def pages(pattern: str) -> list[str]:
        return sorted(path.relative_to(source).as_posix() for path in source.glob(pattern))

    readme = (source / "README.md").read_text(encoding="utf-8")
    guides = [page for page in pages("docs/*.md") if page not in MEASUREMENTS + INTERNALS]
    return {
        "Tutorials": ["notebooks/README.md", *pages("notebooks/*.ipynb"), "notebooks/solutions.md"],
        # In the order of the README's table, with any that it lacks at the end.
        "How to": sorted(guides, key=lambda page: (page not in readme, readme.rfind(page))),
        "Reference": [f"reference/{name}.rst" for name in reference.modules()] + MEASUREMENTS,
        "Internals": INTERNALS,
    }


def gather(source: Path) -> None:
    """Copy the pages as they lie in the repository, and add the generated ones."""
    for page in [*ROOT.glob("*.md"), ROOT / "LICENSE"]:
        shutil.copy(page, source)
    for folder in "docs", "notebooks":
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns(".*"))
    (source / "reference").mkdir()
    for name, text in reference.pages().items():
        (source / "reference" / f"{name}.rst").write_text(text, encoding="utf-8")
    with (source / "README.md").open("a", encoding="utf-8") as readme:
        for caption, pages in contents(source).items():
            lines = ["", "```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```"]
            print(*lines, sep="\n", file=readme)


def build(output: Path) -> int:
    with tempfile.TemporaryDirectory() as folder:
        source, cache, html = (Path(folder, name) for name in ("source", "cache", "html"))
        source.mkdir()
        gather(source)
        options = ["--fail-on-warning", "--quiet", "--conf-dir", SITE, "--doctree-dir", cache]
        if status := build_main([str(each) for each in [*options, source, html]]):
            return status
        shutil.copy(html / "README.html", html / "index.html")
        shutil.copytree(html, output, dirs_exist_ok=True)
    print(f"Wrote {output / 'index.html'}")
    return 0


if __name__ == "__main__":
    sys.exit(build(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "build" / "manual"))
