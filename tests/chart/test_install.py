"""Builds the image, and takes the chart through its life in a lab that does not have Inquest's kinds yet."""

import base64
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import unittest
import urllib.parse
import urllib.request
from pathlib import Path

from chart import CHART, REPOSITORY, CommandError, run

LAB = REPOSITORY / "tests/lab"
sys.path.insert(0, str(LAB))

import relay  # noqa: E402

IMAGE = {"repository": "localhost/inquest", "tag": "test", "pullPolicy": "Never"}
BACKENDS = {"prometheus": {"url": "http://10.10.1.23:9090"}, "loki": {"url": "http://10.10.1.23:3100"}}
ORDERS = {"target": {"kind": "Deployment", "name": "order-service"}}


def kubectl(*arguments, stdin=""):
    return run("kubectl", *arguments, stdin=stdin)


def get(*arguments):
    return json.loads(kubectl("get", *arguments, "-o", "json"))


def eventually(what, probe):
    deadline = time.monotonic() + 240
    while not (found := probe()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(1)
    return found


def restricted_namespace(name):
    kubectl("create", "namespace", name)
    kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")


def setUpModule():
    assert "LAB_STATE" in os.environ, "needs a fresh lab: run `make test`"
    with tempfile.TemporaryDirectory() as scratch:
        archive = Path(scratch, "image.tar")
        image = "IMAGE={repository}:{tag}".format(**IMAGE)
        run("make", "-C", REPOSITORY, "image", "PROFILE=dev", image, f"ARCHIVE={archive}")
        run(LAB / "lab", "load", archive)
    kubectl("apply", "-f", LAB / "seed-incident.yaml")
    unittest.addModuleCleanup(kubectl, "delete", "namespace", "shop")
    reason = "jsonpath={..lastState.terminated.reason}"
    eventually("an OOM kill", lambda: "OOMKilled" in kubectl("get", "pods", "-n", "shop", "-o", reason))


class Install(unittest.TestCase):
    def install(self, namespace, values, chart=CHART):
        command = ("helm", "upgrade", "--install", "inquest", chart, "-n", namespace, "-f", "-", "--wait")
        try:
            return run(*command, stdin=json.dumps({"image": IMAGE} | values))
        except CommandError as error:
            self.fail(f"{error}\n{kubectl('describe', 'pods,replicasets', '-n', namespace)}")

    def uninstall(self, namespace):
        run("helm", "uninstall", "inquest", "-n", namespace, "--wait", "--ignore-not-found")
        kubectl("wait", "--for=delete", "pods", "--all", "-n", namespace, "--timeout=2m")

    def helm_test(self, namespace):
        try:
            return run("helm", "test", "inquest", "-n", namespace, "--logs")
        finally:
            kubectl("wait", "--for=delete", "pod/inquest-doctor", "-n", namespace, "--timeout=1m")

    def investigate(self, name, spec):
        body = {"apiVersion": "inquest.dev/v1alpha1", "kind": "Investigation", "metadata": {"name": name}, "spec": spec}
        kubectl("create", "-n", "shop", "-f", "-", stdin=json.dumps(body))
        return self.ended(name)

    def ended(self, name):
        kubectl("wait", "-n", "shop", f"investigation/{name}", "--for=condition=Complete", "--timeout=3m")
        status = get("investigation", name, "-n", "shop")["status"]
        self.assertEqual(status["phase"], "Completed", status)
        return status

    def assert_finds_the_leak(self, status):
        conclusion = status["conclusion"]
        self.assertEqual((conclusion["verdict"], conclusion["by"]), ("RootCauseFound", "rules"), conclusion)
        self.assertEqual(conclusion["culprit"]["name"], "order-service")
        self.assertIn("OOMKilled", json.dumps(conclusion["evidence"]))

    def can(self, user, question):
        done = subprocess.run(["kubectl", "auth", "can-i", "--as", user, *question.split()], capture_output=True)
        return {b"yes": True, b"no": False}[done.stdout.split()[0]]

    def setUp(self):
        self.addCleanup(kubectl, "delete", "--ignore-not-found", "-f", REPOSITORY / "crds")

    def test_install_upgrade_uninstall_reinstall(self):
        restricted_namespace("ops")
        self.addCleanup(self.uninstall, "ops")
        values = {"config": BACKENDS, "dashboard": {"enabled": True}, "networkPolicy": {"enabled": True}}
        notes = self.install("ops", values, self.older_chart())
        status = self.investigate("first", ORDERS)
        self.assert_finds_the_leak(status)
        self.assertEqual({step["outcome"] for step in status["trace"]} - {"Ok", "Empty"}, set(), status["trace"])
        self.check_rights()
        self.assertIn("helm test inquest -n ops --logs", notes)
        example = notes[notes.index("<<END\n") + len("<<END\n") : notes.index("\nEND\n")]
        self.assertIn("first created", kubectl("apply", "--dry-run=server", "-f", "-", stdin=example))
        findings = self.helm_test("ops")
        for subject in "kinds", "rights", "operator", "kubelet", "prometheus", "loki", "alerts":
            self.assertRegex(findings, rf"(?m)^ok +{subject} ")
        self.assertIn("No check failed; 0 warnings.", findings)
        with self.subTest("the receiver in the notes"):
            self.check_notes(notes)

        token, pods = self.token(), self.pods()
        self.assertNotIn("shortNames", get("crd", "investigations.inquest.dev")["spec"]["names"])
        self.upgrade_to_a_model()
        self.assertEqual(get("crd", "investigations.inquest.dev")["spec"]["names"]["shortNames"], ["inv"])
        self.assertEqual(self.token(), token)
        self.assertEqual(self.pods() & pods, set())
        with self.subTest("the dashboard"):
            self.check_dashboard()

        self.uninstall("ops")
        self.assertEqual(get("investigation", "first", "-n", "shop")["status"]["conclusion"], status["conclusion"])
        self.install("ops", {"replicas": 1, "podSecurityContext": {"runAsUser": None, "runAsGroup": None}})
        self.assert_finds_the_leak(self.investigate("again", ORDERS))

    def older_chart(self):
        """The chart as it would be before a change to the kinds."""
        folder = self.enterContext(tempfile.TemporaryDirectory())
        run("cp", "-r", f"{CHART}/.", folder)
        kinds = Path(folder, "files/crds.yaml")
        kinds.write_text(re.sub(r" *shortNames:\n *- inv\n", "", kinds.read_text()))
        return folder

    def token(self):
        return base64.b64decode(get("secret", "inquest-alerts", "-n", "ops")["data"]["token"]).decode()

    def pods(self):
        return {pod["metadata"]["name"] for pod in get("pods", "-n", "ops")["items"]}

    def check_rights(self):
        operator = "system:serviceaccount:ops:inquest"
        for role in "view", "edit":
            kubectl("create", "rolebinding", role, "-n", "shop", f"--clusterrole={role}", f"--user={role}")
        for user, question, allowed in [
            (operator, "get pods --subresource=log -n shop", True),
            (operator, "get secrets -n ops", False),
            (operator, "list secrets -A", False),
            (operator, "get nodes --subresource=proxy", False),
            (operator, "delete pods -n shop", False),
            (operator, "update leases/inquest -n ops", True),
            (operator, "update leases/inquest -n kube-system", False),
            ("view", "list investigations -n shop", True),
            ("view", "create investigations -n shop", False),
            ("edit", "create investigations -n shop", True),
            ("view", "create approvals -n shop", False),
            ("edit", "create approvals -n shop", True),
            ("edit", "delete approvals -n shop", False),
            ("edit", "patch investigations --subresource=status -n shop", False),
        ]:
            self.assertEqual(self.can(user, question), allowed, (user, question))

    def check_notes(self, notes):
        """Pastes the printed receiver into the real Alertmanager, changing only what the lab lacks: DNS and a mount."""
        state = Path(os.environ["LAB_STATE"])
        (state / "token").write_text(self.token())
        config = notes[notes.index("\nroute:") : notes.index("\nOr, with")]
        config = config.replace("inquest.ops.svc", get("service", "inquest", "-n", "ops")["spec"]["clusterIP"])
        config = config.replace("/etc/alertmanager/secrets/inquest-alerts", str(state))
        config = config.replace("route:", "route:\n  receiver: none\n  group_wait: 1s\n  group_by: [alertname]", 1)
        file, url = state / "alertmanager.yaml", os.environ["LAB_ALERTMANAGER_URL"]
        self.addCleanup(run, "curl", "-fsS", "-XPOST", f"{url}/-/reload")
        self.addCleanup(file.write_text, file.read_text())
        file.write_text(f"{config}  - name: none\n")
        run("curl", "-fsS", "-XPOST", f"{url}/-/reload")
        alerts = [{"labels": {"alertname": "ChartProbe", "namespace": "shop", "deployment": "order-service"}}]
        run("curl", "-fsS", "-H", "Content-Type: application/json", "-d", json.dumps(alerts), f"{url}/api/v2/alerts")

        def created():
            return [each for each in get("investigations", "-n", "shop")["items"] if "alert" in each["spec"]]

        self.assert_finds_the_leak(self.ended(eventually("the alert's Investigation", created)[0]["metadata"]["name"]))

    def upgrade_to_a_model(self):
        port, requests = self.enterContext(relay.undecided_model())
        run(LAB / "lab", "expose", str(port))
        kubectl("create", "secret", "generic", "model", "-n", "ops", "--from-literal=key=made-up")
        profile = {
            "provider": "openai-compatible",
            "baseUrl": f"http://10.10.1.23:{port}/v1",
            "model": "scripted",
            "apiKeyFile": "/etc/inquest/secrets/model/key",
        }
        self.install("ops", {"secrets": ["model"], "config": BACKENDS | {"models": {"default": profile}}})
        eventually("the old pods to end", lambda: len(self.pods()) == 2)
        self.assertEqual(self.investigate("second", ORDERS)["conclusion"]["by"], "default")
        self.assertIn("OOMKilled", json.dumps(requests[0]["messages"]))
        with self.assertRaisesRegex(CommandError, "FAIL +models.default .*instead of calling"):
            self.helm_test("ops")

    def check_dashboard(self):
        """Prometheus accepts each query, and the operator serves each metric that a run gives a value."""
        served = "".join(
            kubectl("get", "--raw", f"/api/v1/namespaces/ops/pods/{pod}:8080/proxy/metrics") for pod in self.pods()
        )
        self.assertEqual(sorted(re.findall(r"(?m)^inquest_leader (\d)", served)), ["0", "1"])
        for panel in json.loads((CHART / "files/dashboard.json").read_text())["panels"]:
            query = re.sub(r"\$__\w+", "5m", panel["targets"][0]["expr"]).replace("$job", ".*")
            form = urllib.parse.urlencode({"query": query}).encode()
            urllib.request.urlopen(f"{os.environ['LAB_PROMETHEUS_URL']}/api/v1/query", form).close()
            metric = re.search(r"inquest_\w+", query)[0]
            if metric in ("inquest_alerts_total", "inquest_notifications_total", "inquest_refused_writes_total"):
                continue
            labels = re.findall(r"{{(\w+)}}", panel["targets"][0].get("legendFormat", ""))
            self.assertRegex(served, rf"(?m)^{metric}\b" + "".join(rf"(?=.*\b{label}=)" for label in labels))

    def test_roles_alone(self):
        kubectl("create", "-f", REPOSITORY / "crds")
        restricted_namespace("team")
        self.addCleanup(self.uninstall, "team")
        config = BACKENDS | {"watch": {"namespaces": ["shop"]}}
        self.install(
            "team", {"rbac": {"namespaced": True}, "crds": {"install": False}, "replicas": 1, "config": config}
        )
        operator = "system:serviceaccount:team:inquest"
        self.assertFalse(self.can(operator, "list nodes") or self.can(operator, "list pods -n default"))
        self.assert_finds_the_leak(self.investigate("scoped", ORDERS))
        self.assertRegex(self.helm_test("team"), "warn +rights +may not list nodes")

    def test_an_uninstall_with_helm_3_takes_the_test_pod_along(self):
        helm = Path(run(LAB / "conda-env", "helm3", "kubernetes-helm=3").strip(), "bin/helm")
        restricted_namespace("older")
        self.addCleanup(self.uninstall, "older")
        run(helm, "install", "inquest", CHART, "-n", "older", "-f", "-", "--wait", stdin=json.dumps({"image": IMAGE}))
        self.assertIn("No check failed", run(helm, "test", "inquest", "-n", "older", "--logs"))
        self.assertEqual(get("pod", "inquest-doctor", "-n", "older")["status"]["phase"], "Succeeded")
        run(helm, "uninstall", "inquest", "-n", "older")
        eventually("an empty namespace", lambda: not get("pods,jobs", "-n", "older")["items"])

    def test_an_upgrade_outlives_the_namespaces_that_it_gave_rights_in(self):
        restricted_namespace("lasting")
        self.addCleanup(self.uninstall, "lasting")
        access = {"lasting": {"actions": True, "namespaces": ["was-read"]}, "was-changed": {"actions": True}}
        values = json.dumps({"image": IMAGE, "rbac": {"namespaced": True}, "config": {"access": access}})
        upgrade = ("helm", "upgrade", "--install", "inquest", CHART, "-n", "lasting", "-f", "-")

        def places():
            roles = get("roles", "-A", "-l", "app.kubernetes.io/name=inquest")["items"]
            return {role["metadata"]["namespace"] for role in roles if ":lasting:" in role["metadata"]["name"]}

        for namespace in "was-read", "was-changed":
            kubectl("create", "namespace", namespace)
        run(*upgrade, stdin=values)
        self.assertNotIn("no longer exist", run(*upgrade, stdin=values))
        self.assertEqual(places(), {"lasting", "was-read", "was-changed"})
        kubectl("delete", "namespace", "was-read", "was-changed")
        self.assertIn("no rights in them: was-read, was-changed.", run(*upgrade, stdin=values))
        self.assertEqual(places(), {"lasting"})
