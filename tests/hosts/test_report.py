"""`callsheet report`, with its page in a real browser."""

import json
import os
import re
import shutil

from projects import PROGRAM, ProjectTest

MARKUP = "</script><img src=x onerror=document.title='taken'><!--"
QUIET = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"


class Report(ProjectTest):
    def setUp(self):
        super().setUp()
        self.env["CALLSHEET_PYTHON"] = "none"

    def page(self, choices):
        """The page as the browser has built it, without its scripts."""
        browser = shutil.which("chromium") or shutil.which("chromium-browser")
        self.assertTrue(browser, "install Chromium, or run tools/peers")
        flags = ["--headless", "--disable-gpu", *QUIET.split(), *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        address = f"{(self.folder / 'page.html').as_uri()}#{choices}"
        built = self.command(browser, *flags, f"--user-data-dir={self.folder}/browser", "--dump-dom", address)[0]
        return built.split("<script")[0]

    def test_failures_and_diffs_are_listed_and_a_hosts_markup_stays_text(self):
        self.write("markup", MARKUP)
        self.tasks(
            "{name: '<b>write</b>', copy: {src: markup, dest: './{{ inventory_hostname }}'}}",
            "{name: break, shell: 'cat markup >&2; exit 7', when: inventory_hostname != 'n1'}",
        )
        self.command(PROGRAM, "playbook", "-i", "n1,n2,n3", "-c", "local", "play.yml", "--diff", code=2)
        self.assertRegex(self.command(PROGRAM, "report")[0], r"\n\d{8}-\d{6}-\d{3}  failed .* 3 +3 +2  play.yml\n$")
        [_, task] = json.loads(self.command(PROGRAM, "report", "last", "--json")[0])["tasks"]
        self.assertEqual(
            [(it["status"], it["hosts"]) for it in task["results"]], [("skipped", "n1"), ("failed", "n[2-3]")]
        )
        self.assertIn("there is no run `x`", self.command(PROGRAM, "report", "x", code=1)[1])
        self.command(PROGRAM, "report", "last", "-o", "page.html")
        self.assertEqual((self.folder / "page.html").stat().st_mode & 0o777, 0o600)
        for view, words in (("failures", '<code class="">n[2-3]</code>'), ("diffs", "&lt;b&gt;write")):
            page = self.page(f"view={view}&search=onerror")
            for expected in ("<title>play.yml: failed</title>", "&lt;/script&gt;&lt;img src=x", words):
                self.assertIn(expected, page)
            self.assertNotRegex(page, "<img|<b>")

    def test_a_thousand_hosts_by_five_hundred_tasks_make_a_small_page(self):
        self.write("hosts", "c[0001:1000] ansible_connection=local")
        skipped = [f"{{name: step {number}, debug: , when: false}}" for number in range(499)]
        self.tasks(*skipped, "{name: last, assert: {that: inventory_hostname != 'c0777'}}")
        self.command(PROGRAM, "playbook", "-i", "hosts", "play.yml", code=2, ANSIBLE_DISPLAY_SKIPPED_HOSTS="no")
        self.command(PROGRAM, "report", "last", "-o", "page.html")
        self.assertLess((self.folder / "page.html").stat().st_size, 3_000_000)
        grid = self.page("view=grid")
        self.assertEqual(grid.count("<canvas"), 500)
        self.assertIn("1 failed, 999 ok", grid)
        self.assertLess(grid.count("<"), 10_000)
        timeline = self.page("view=timeline&search=step+49&hosts=c0777")
        self.assertEqual(re.findall('title="step (\\d+)"', timeline), ["49", *map(str, range(490, 499))])
