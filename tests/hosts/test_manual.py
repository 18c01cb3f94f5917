"""The manual's links lead somewhere, and its tutorial does what it says."""

import re
import subprocess
from pathlib import Path

from projects import PROGRAM, ProjectTest
from scenarios import ROOT

# What differs from run to run: a run's name, times, and the width of a banner.
VARYING = [(r"\d{8}-\d{6}-\d{3}", "RUN"), (r"\d+\.\d+ s\b", "TIME"), (r" \*{3,}", ""), (r" +\n", "\n")]


def steady(text):
    for pattern, mask in VARYING:
        text = re.sub(pattern, mask, text)
    return text.strip()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Manual(ProjectTest):
    maxDiff = None

    def test_each_link_leads_to_a_page_and_a_heading(self):
        broken = []
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*/*.md"), *ROOT.glob("examples/*/*.md")]:
            for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^):\s]+)\)", page.read_text())):
                target = page.parent / path if path else page
                if not target.exists() or anchor and anchor not in anchors(target):
                    broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
        self.assertEqual(broken, [])

    def test_the_tutorial(self):
        """A block is a file if the line before it ends in its name. A terminal would show the folded view."""
        env = self.env | {"PATH": f"{Path(PROGRAM).parent}:{self.env['PATH']}", "CALLSHEET_VIEW": "folded"}
        env |= {"CALLSHEET_PYTHON": "none", "CALLSHEET_UNDO_DIR": str(self.folder)}
        work, text = self.folder / "tutorial", (ROOT / "docs/guides/tutorial.md").read_text()
        work.mkdir()
        blocks = re.findall(r"(?:`([^`\n]+)`:)?\n\n```(\w+)\n(.*?)```", text, flags=re.S)
        self.assertGreater(len(blocks), 8)
        for name, kind, body in blocks:
            if kind not in ("console", "sh"):
                self.write(work / name, body)
            for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body, flags=re.M):
                pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
                printed = subprocess.run(command, shell=True, cwd=work, env=env, text=True, **pipes).stdout
                printed = steady(printed.replace(str(work), "/tmp/tutorial"))
                pattern = r"(?:.*\n?)*?".join(map(re.escape, re.split(r"(?m)^\.\.\.$\n?", steady(expected))))
                self.assertTrue(re.fullmatch(pattern, printed), f"$ {command}\n{printed}")
