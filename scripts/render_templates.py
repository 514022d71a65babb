"""Render chat templates with Jinja2, set up as Transformers does, for tests that need an independent oracle.

Standard input is a JSON list of {"source": TEMPLATE, "contexts": [VARIABLES, ...]}.
Standard output has a list of texts for each template, with "" where it fails.
"""

import json
import re
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

from jinja2.ext import loopcontrols
from jinja2.sandbox import SandboxedEnvironment


def to_json(value: Any, **options: Any) -> str:
    return json.dumps(list(value) if isinstance(value, Iterator) else value, **{"ensure_ascii": False, **options})


def refuse(message: str) -> NoReturn:
    raise ValueError(message)


def render_all(source: str, contexts: list[dict[str, Any]]) -> Iterator[str]:
    environment = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols])
    environment.filters.update(tojson=to_json, from_json=json.loads)
    environment.globals.update(raise_exception=refuse, strftime_now=lambda _: "today")
    # Transformers' own tag only marks what is trained on.
    tag = r"(\{%-?\s*)(end)?generation(\s*-?%\})"
    source = re.sub(tag, lambda m: m[1] + ("endif" if m[2] else "if true") + m[3], source)
    template = environment.from_string(source)
    for context in contexts:
        try:
            yield template.render(context)
        except Exception:  # noqa: BLE001 - templates fail in every way
            yield ""


if __name__ == "__main__":
    json.dump([list(render_all(job["source"], job["contexts"])) for job in json.load(sys.stdin)], sys.stdout)
