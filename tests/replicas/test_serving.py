"""Real servers on the database, alone and behind nginx, while things break."""

import asyncio
import contextlib
import itertools
import json
import random
import re
import shutil
import signal
import threading
import time
from collections import Counter

import httpx2
import pytest

from merkwerk.access.tokens import Token
from support import nginx
from support.clients import BEARER, TOKEN, Refused, Served, free_port
from support.oauth import Connector
from support.spaces import Visitor, signed_in
from support.sync import Machine


def test_oauth_the_dashboard_and_revocation_work_with_each_step_on_another_replica(fleet, tmp_path):
    public = f"http://127.0.0.1:{(port := free_port())}"
    replicas = [fleet.serve(MERKWERK_PUBLIC_URL=public) for _ in range(2)]
    anna = fleet.run("person", "add", "anna").stdout.strip()
    with (
        nginx.proxying(tmp_path, port, *(replica.base for replica in replicas), scheme="http"),
        httpx2.Client(base_url=public, headers={"Origin": public}, trust_env=False) as http,
    ):
        connector = Connector(http)
        tokens = connector.refresh(connector.connect(owner_token=anna))
        visitor = Visitor(Served(None, public, http), tokens["access_token"])
        visitor.call("remember", text="The kiln is hot.")
        assert [visitor.texts("kiln") for _ in replicas] == [["The kiln is hot."]] * 2
        page = http.post("/sign-in", data={"token": anna}, follow_redirects=True).text
        form = {"csrf": re.search(r'name="csrf" value="(.*?)"', page)[1], "name": "quill"}
        page = http.post("/access/revoke", data=form, follow_redirects=True).text
        assert "quill no longer has access" in page
        assert [visitor.post({}).status_code for _ in replicas] == [401, 401]
        http.post("/sign-out", data=form)
        assert [http.get("/").status_code for _ in replicas] == [303, 303]
    logged = fleet.ask("SELECT sign_ins::text FROM sign_ins")
    assert not any(secret in str(logged) for secret in (anna, TOKEN))


def test_devices_sync_with_replicas_as_with_one_server(fleet, tmp_path):
    replicas, port = [fleet.serve() for _ in range(2)], free_port()
    laptop, desktop = Machine(tmp_path / "laptop"), Machine(tmp_path / "desktop")
    hosted = [Visitor(replica, TOKEN) for replica in replicas]
    laptop.profile.write_text("# Memory\n\n- Lives in Graz.\n- Has a quokka.\n")
    hosted[0].call("memory_save", title="Title", body="Stays with the server.", scope="team")
    with nginx.proxying(tmp_path, port, *(replica.base for replica in replicas)):
        for machine in (laptop, desktop):
            token = fleet.run("token", "add", machine.folder.name, "--sync").stdout.strip()
            joined = machine.run("sync", "join", f"http://127.0.0.1:{port}", "--token", token)
            assert joined.returncode == 0, joined.stderr
        laptop.do("revise", "Graz", "Lives in Linz.")
        hosted[1].call("revise", match="Graz", new_text="Lives in Vienna.")
        desktop.do("purge", "quokka")
        assert [machine.sync().agrees for machine in (laptop, desktop, laptop)] == [True] * 3
    assert laptop.texts() == desktop.texts() == ["Lives in Linz.", "Lives in Vienna."]
    assert laptop.counts().conflicts == 1
    assert [len(visitor.texts("lives quokka")) for visitor in hosted] == [2, 2]
    assert len(json.loads(fleet.run("review", "--json").stdout)["conflicts"]) == 1
    assert laptop.files_holding("Stays with") == []


def test_the_event_loop_checks_a_token_itself_and_outlasts_a_cut(fleet):
    direct = fleet.cluster.url(fleet.name, pooled=False)  # a pooler would hide the cut
    tokens = fleet.local(MERKWERK_DATABASE_URL=direct).replica.home.tokens
    secret = tokens.add(Token("bot"))

    def in_loop():
        return asyncio.run(tokens.verify_in_loop(secret))

    for _ in range(2):
        assert [in_loop(), in_loop()] == [None, None], "it has no connection yet"
        assert tokens.verify(secret).heads == in_loop().heads
        assert in_loop().name == "bot", "it keeps the connection"
        others = "pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"
        fleet.ask(f"SELECT pg_terminate_backend(pid, 9000) FROM {others}")
    assert [in_loop(), in_loop(), tokens.verify(secret).name] == [None, None, "bot"]
    tokens.revoke("bot")
    assert in_loop() is None


def test_the_event_loop_gives_its_connection_back_for_the_pool_to_renew(fleet, monkeypatch):
    monkeypatch.setattr("merkwerk.storage.postgres._SPARE_SECONDS", -1)
    tokens = fleet.local().replica.home.tokens
    secret = tokens.add(Token("bot"))
    for _ in range(12):  # more often than the pool has connections
        assert asyncio.run(tokens.verify_in_loop(secret)) is None
        tokens.verify(secret)
        assert asyncio.run(tokens.verify_in_loop(secret)).name == "bot"


def test_with_the_database_away_calls_fail_clearly_and_all_recovers(fleet):
    visitor = Visitor(served := fleet.serve(), TOKEN)
    named = Visitor(served, fleet.run("token", "add", "bot").stdout.strip())
    visitor.call("remember", text="The kiln is hot.")
    fleet.cluster.stop()
    try:
        assert "database cannot be reached" in visitor.refusal("recall", query="kiln")
        assert "database cannot be reached" in named.post({}).json()["error"]
        assert served.http.get("/healthz").status_code == 503
    finally:
        fleet.cluster.start()
    deadline = time.monotonic() + 60
    while served.http.get("/healthz").status_code != 200:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert named.texts("kiln") == ["The kiln is hot."]


def test_with_the_database_away_the_dashboard_shows_a_page_and_keeps_what_was_typed(fleet):
    with signed_in(fleet.serve(), TOKEN) as browser:
        browser.headers["Accept"], browser.timeout = "text/html", 60
        fleet.cluster.stop()
        try:
            saved = browser.post("/profile/add", data={"csrf": browser.csrf, "text": "Has a kiln."})
            pages = [saved, browser.get("/"), browser.post("/sign-in", data={"token": TOKEN})]
        finally:
            fleet.cluster.start()
    for page in pages:
        assert (page.status_code, page.headers["content-type"][:9]) == (503, "text/html")
        assert "database cannot be reached" in page.text
    assert "Has a kiln." in saved.text


def test_with_the_database_away_oauth_gives_people_a_page_and_clients_its_error(fleet):
    http = fleet.serve(port := free_port(), MERKWERK_PUBLIC_URL=f"http://127.0.0.1:{port}").http
    http.headers["Accept"] = "text/html, */*"  # some libraries send this with every request
    tokens = (connector := Connector(http)).connect()
    consent_page = http.get(connector.url()).headers["location"]
    fleet.cluster.stop()
    try:
        pages = [http.get(url) for url in (connector.url(), consent_page)]
        assert connector.refresh(tokens)["error"] == "temporarily_unavailable"
    finally:
        fleet.cluster.start()
    for page in pages:
        assert (page.status_code, page.headers["content-type"][:9]) == (503, "text/html")
        assert "database cannot be reached" in page.text


class Storm:
    """Each writer adds numbered facts to an entity of its own, and reads another's."""

    def __init__(self, fleet, base):
        self.fleet, self.base, self.is_over = fleet, base, threading.Event()
        self.acknowledged, self.failures = {name: [] for name in ("Ada", "Bo", "Cy")}, []
        self.reads = 0

    def work(self, name, token):
        with httpx2.Client(base_url=self.base, trust_env=False, timeout=40) as http:
            visitor = Visitor(Served(None, self.base, http), token)
            for number in itertools.takewhile(
                lambda _: not self.is_over.is_set(), itertools.count()
            ):
                try:
                    text = f"{name} {number}"
                    assert visitor.call("remember", text=text, about=name)["stored"], "twice"
                    self.acknowledged[name].append(text)
                    other = random.choice([*self.acknowledged])
                    known = [*self.acknowledged[other]]
                    assert set(known) <= set(self.read(visitor, other)), "an old read"
                    self.reads += 1
                except (Refused, httpx2.TransportError, ValueError, KeyError):
                    time.sleep(0.05)
                except AssertionError as error:
                    self.failures.append(f"{text}: {error}")
                time.sleep(0.03)

    def read(self, visitor, name):
        found = visitor.call("open_nodes", names=[name])["entities"]
        return [text for entity in found for text in entity["observations"]]

    def total(self):
        return sum(map(len, self.acknowledged.values()))


@pytest.mark.parametrize("faults", [5, pytest.param(200, marks=pytest.mark.long)])
def test_no_fault_loses_a_write_applies_one_twice_or_gives_an_old_read(fleet, tmp_path, faults):
    replicas, chance, port = [fleet.serve() for _ in range(3)], random.Random(faults), free_port()
    token, cluster = fleet.run("token", "add", "bot").stdout.strip(), fleet.cluster

    def kill(number):
        (old := replicas[number]).process.kill()
        old.process.wait()
        replicas[number] = fleet.serve(**old.env, port=int(old.base.rpartition(":")[2]))

    def stop(number):
        replicas[number].process.send_signal(signal.SIGSTOP)
        time.sleep(7 if chance.random() < 0.2 and faults > 5 else 0.5)  # which costs it its lock
        replicas[number].process.send_signal(signal.SIGCONT)

    def delete(number):
        shutil.rmtree(replicas[number].env["MERKWERK_HOME"], ignore_errors=True)

    def cut(_):
        others = "pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"
        fleet.ask(f"SELECT pg_terminate_backend(pid) FROM {others}")

    def restart(_):
        cluster.stop(chance.choice([signal.SIGINT, signal.SIGQUIT]))
        cluster.start()

    storm, kinds = Storm(fleet, f"http://127.0.0.1:{port}"), [kill, stop, delete, cut, restart]
    tokens = zip(storm.acknowledged, (TOKEN, token, token), strict=True)
    writers = [threading.Thread(target=storm.work, args=pair) for pair in tokens]
    with (
        nginx.proxying(tmp_path, port, *(r.base for r in replicas)),
        contextlib.ExitStack() as stack,
    ):
        for writer in writers:
            writer.start()
            stack.callback(writer.join)
        stack.callback(storm.is_over.set)
        for fault in chance.sample(kinds * (faults // len(kinds)), faults):
            fault(chance.randrange(3))
            enough, deadline = storm.total() + 9, time.monotonic() + 90
            while storm.total() < enough:  # so each fault strikes under writes, and all recovers
                assert time.monotonic() < deadline, fault.__name__
                time.sleep(0.02)
    assert (storm.failures, storm.reads > faults) == ([], True)
    views = [{n: storm.read(Visitor(r, TOKEN), n) for n in storm.acknowledged} for r in replicas]
    assert views[0] == views[1] == views[2]
    assert all(set(texts) <= set(views[0][n]) for n, texts in storm.acknowledged.items())
    edits = (p.edit for entry in fleet.local().do("changes") for p in entry.edits)
    added = Counter(edit.after for edit in edits if edit.kind == "observation")
    assert added == Counter(text for texts in views[0].values() for text in texts)
    assert replicas[0].http.get("/healthz", headers=BEARER).status_code == 200
    print(f"{storm.total()} acknowledged writes, {storm.reads} checked reads")
