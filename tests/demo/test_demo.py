"""Runs the demo as a user does. The cluster that KEEP=1 leaves then serves as someone's own for CONTEXT."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS / "lab"))

import relay  # noqa: E402

OPTIONS = (
    "CONTEXT",
    "INCIDENT",
    "KEEP",
    "MODEL",
    "INQUEST_MODEL",
    "INQUEST_MODEL_URL",
    "INQUEST_API_KEY",
    "INQUEST_PROVIDER",
)


def demo(**options):
    env = {name: value for name, value in os.environ.items() if name not in OPTIONS} | options
    return subprocess.run([TESTS / "demo/demo"], env=env, capture_output=True, text=True, timeout=1500)


class Options(unittest.TestCase):
    def test_mistakes_are_named_and_leave_nothing_behind(self):
        for options, message in [
            ({"MODEL": "gpt"}, "MODEL can only be"),
            ({"INQUEST_MODEL": "name"}, "together"),
            ({"KEEP": "maybe"}, "KEEP must be"),
            ({"INCIDENT": "typo"}, "\n  release-expects-missing-column\n"),
            ({"INCIDENT": "../cases/bad-command"}, "no such incident"),
            ({"INCIDENT": "redis-full-refuses-writes", "CONTEXT": "mine"}, "cannot go with CONTEXT"),
            ({"INCIDENT": "redis-full-refuses-writes", "INQUEST_PLUGIN": ""}, "INQUEST_PLUGIN must"),
            ({"CONTEXT": "absent", "KUBECONFIG": os.devnull}, "kubectl"),
        ]:
            with self.subTest(options), tempfile.TemporaryDirectory() as scratch:
                done = demo(TMPDIR=scratch, **options)
                self.assertEqual(done.returncode, 1)
                self.assertIn(message, done.stderr)
                self.assertEqual(os.listdir(scratch), [])


class Kept(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.users_config = Path(cls.enterClassContext(tempfile.TemporaryDirectory()), "kubeconfig")
        cls.done = demo(KEEP="1", KUBECONFIG=str(cls.users_config))
        found = re.search(r"To end it all:\n(.*)", cls.done.stdout)
        assert found, cls.done.stderr
        cls.home = Path(found[1]).parent
        cls.addClassCleanup(cls.stop)
        tools = cls.kept("dirname $(command -v kubectl)").strip()
        cls.cluster = {"KUBECONFIG": str(cls.home / "state/kubeconfig"), "PATH": f"{tools}:{os.environ['PATH']}"}

    @classmethod
    def kept(cls, script):
        enter = re.search(r"(?m)^eval .*", cls.done.stdout)[0]
        return subprocess.check_output(["bash", "-ec", f"{enter}; {script}"], text=True)

    @classmethod
    def stop(cls):
        subprocess.run([cls.home / "stop"], check=True)
        assert not cls.home.exists()
        left = subprocess.run(["pgrep", "-af", str(cls.home)], capture_output=True, text=True).stdout
        assert not left, left

    def test_the_rules_name_the_cause_when_asked_and_when_alerted(self):
        output = self.done.stdout
        self.assertEqual(self.done.returncode, 0, output + self.done.stderr)
        self.assertRegex(output, r"(?s)kubectl get investigations.*RootCauseFound.*== Trace.*OOMKilled")
        self.assertIn("the rules concluded", output)
        self.assertIn("RootCauseFound", output.partition("The webhook received")[2])
        found = json.loads(self.kept("kubectl get investigations -n shop -o json"))["items"]
        self.assertEqual({each["status"]["conclusion"]["culprit"]["name"] for each in found}, {"order-service"})
        self.assertEqual(sorted("alert" in each["spec"] for each in found), [False, True])
        self.assertFalse(self.users_config.exists())

    def test_an_existing_cluster_and_a_hosted_model(self):
        port, requests = self.enterContext(relay.undecided_model())
        # The operator that was left running would take this Investigation too.
        os.kill(int((self.home / "operator.pid").read_text()), signal.SIGTERM)
        inventory = "kubectl get namespaces,crds -o name"
        before = self.kept(inventory)
        done = demo(
            CONTEXT=self.kept("kubectl config current-context").strip(),
            INQUEST_MODEL="made-up",
            INQUEST_MODEL_URL=f"http://127.0.0.1:{port}/v1",
            **self.cluster,
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertIn("Inconclusive, by default: scripted", done.stdout)
        self.assertNotIn("the rules concluded", done.stdout)
        self.assertEqual(requests[0]["model"], "made-up")
        self.assertIn("OOMKilled", json.dumps(requests[0]["messages"]))
        self.assertEqual(self.kept(inventory), before)
