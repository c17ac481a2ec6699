"""A hook for `make docs`: each file outside docs/ that a page links to becomes a page of the site.

So one relative link works both on GitHub and in the site, and mkdocs checks it like any other.
"""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
# Code comes first, so that what looks like a link inside it is passed over.
CODE_OR_LINK = re.compile(r"```.*?```|`[^`\n]*`|\]\((?P<path>[^)#:\s]+)(?=[)#])", re.DOTALL)


def on_files(files, config):
    home = [] if files.get_file_from_path("index.md") else [ROOT / "README.md"]
    sources = {DOCS / file.src_uri: file for file in files.documentation_pages()}
    waiting, seen = [*sources, *home], set()
    while waiting:
        if (source := waiting.pop()) in seen:
            continue
        seen.add(source)
        if source in sources:
            sources[source].content_string = page_of(source, waiting)
        elif not source.is_relative_to(DOCS):
            files.append(File.generated(config, uri_of(source), content=page_of(source, waiting)))
    return files


def uri_of(source):
    if source.is_relative_to(DOCS):
        return source.relative_to(DOCS).as_posix()
    if source == ROOT / "README.md" and not (DOCS / "index.md").exists():
        return "index.md"
    return f"repository/{source.relative_to(ROOT).as_posix().removesuffix('.md').lstrip('.')}.md"


def page_of(source, linked):
    """The Markdown for a file or folder, with its links leading into the site. Adds their targets to `linked`."""
    title = f"# {source.relative_to(ROOT)}\n\n"
    if source.is_dir():
        names = sorted(each.name for each in source.glob("[!_.]*"))
        text = title + "\n".join(f"- [{name}]({source.name}/{name})" for name in names)
    elif source.suffix == ".md":
        text = source.read_text()
    else:
        return f"{title}``````{source.suffix[1:]}\n{source.read_text()}``````\n"

    def redirect(match):
        if not match["path"] or not (target := (source.parent / match["path"]).resolve()).exists():
            return match[0]  # mkdocs reports a link that leads nowhere
        linked.append(target)
        return f"]({os.path.relpath(uri_of(target), Path(uri_of(source)).parent)}"

    return CODE_OR_LINK.sub(redirect, text)
