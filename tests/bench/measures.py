"""Each measurement, as rows of what it is, the figure, and its target."""

import json
import os
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from apiserver import Json
from rig import Model, Rig, Round, investigate, serve

ROOT = Path(__file__).resolve().parents[2]
SNAPSHOTS = ROOT / "tests/snapshots"
# Where the demo's incident is staged.
SHOP = "seed"
TARGET = {"kind": "Deployment", "name": "order-service"}
QUESTION = "order-service returns 500 and its pods keep restarting"
CAUSE = {
    "verdict": "RootCauseFound",
    "summary": "order-service outgrows its memory limit of 48Mi",
    "culprit": {"kind": "Deployment", "name": "order-service"},
    "evidence": [{"quote": "OOMKilled"}],
}
THREE_ROUNDS: list[Round] = [
    [("get_pod_status", {"pod_name": "order-service"})],
    [("get_business_log", {"service_name": "order-service"}), ("get_system_metrics", {"node_ip": "10.10.1.23"})],
    [("conclude", CAUSE)],
]
GIVE_UP: Round = [("conclude", {"verdict": "Inconclusive", "summary": "measured"})]


@dataclass
class Row:
    what: str
    figure: float
    at_most: float | None = None
    at_least: float | None = None

    def holds(self) -> bool:
        return self.figure >= (self.at_least or 0) and (self.at_most is None or self.figure <= self.at_most)

    def line(self) -> str:
        target = ""
        if self.at_most is not None:
            target = f"at most {self.at_most:,g}"
        elif self.at_least is not None:
            target = f"at least {self.at_least:,g}"
        digits = 0 if self.figure >= 100 or self.figure == int(self.figure) else 1 if self.figure >= 10 else 2
        return f"{self.what:<68}{self.figure:>9,.{digits}f}  {target}{'' if self.holds() else '  MISSED'}".rstrip()


def recorded_run(rig: Rig, snapshot: Path, *arguments: str | Path) -> Json:
    command = [rig.plugin, "ask", "--from", snapshot, "-o", "json", *arguments]
    return dict(json.loads(subprocess.run(command, capture_output=True, check=True, env=rig.environment).stdout))


def lines_read(status: Json) -> int:
    logs = next(step for step in status["trace"] if step["tool"] == "get_business_log")
    return int(logs["output"].split(": ")[1].split()[0])


def tokens(rig: Rig, spec: Json) -> Iterator[Row]:
    model = Model(THREE_ROUNDS)
    with rig.operator(SHOP, model):
        first, _ = investigate(rig.api, SHOP, spec, 2)
    yield Row("Log lines that one run reads", lines_read(first.status))
    yield Row("Bytes sent to the model, three rounds", sum(len(body) for _, body in model.requests[:3]), 40_000)
    requests = [json.loads(body) for _, body in model.requests]
    yield Row(
        "Distinct tool lists and system prompts", len({json.dumps([r["tools"], r["messages"][0]]) for r in requests}), 1
    )
    for what, asked in [("the question alone", spec), ("a target", spec | {"target": TARGET})]:
        model = Model([[("conclude", CAUSE)]])
        with rig.operator(SHOP, model):
            investigate(rig.api, SHOP, asked, 1)
        yield Row(f"Bytes sent for {what}, one round", sum(len(body) for _, body in model.requests), 14_000)


def shop_tokens(rig: Rig, _: Json) -> Iterator[Row]:
    """The first request. How many follow depends on the model, which only a model in the loop can show."""
    model, settings = Model([GIVE_UP]), rig.scratch / "model.json"
    settings.write_text(json.dumps({"models": model.profiles()}))
    for case in sorted(ROOT.glob("tests/real/*/case.json")):
        question = json.loads(case.read_text())["question"]
        recorded_run(rig, SNAPSHOTS / f"{case.parent.name}.json.gz", "--config", settings, question)
    sizes = [len(body) for _, body in model.requests]
    yield Row(f"Bytes sent for the shop's {len(sizes)} cases, one round, median", median(sizes), 24_000)
    yield Row("  the most", max(sizes))


def idle(rig: Rig, _: Json) -> Iterator[Row]:
    """It runs before anything else has filled the cluster."""
    with rig.operator("default", Model([GIVE_UP]), watch={}) as operator:
        operator.settles()
        time.sleep(2)
        yield Row("Idle memory, empty cluster, journal on, MiB", operator.mebibytes(), 30)
        yield Row("  of which heap and stacks", operator.mebibytes("RssAnon"))


def start(rig: Rig, spec: Json) -> Iterator[Row]:
    seconds = []
    for _ in range(5):
        model = Model(THREE_ROUNDS)
        rig.api.create(SHOP, spec)
        with rig.api.watch(SHOP) as versions, rig.operator(SHOP, model) as operator:
            next(version for version in versions if version.get("status", {}).get("finishedAt"))
        seconds.append(model.requests[0][0] - operator.started)
    yield Row("Start to first model request, s", median(seconds), 0.3)


def machine_cpu_seconds() -> float:
    user, nice, system, _idle, _waiting, hard, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + hard + soft) / os.sysconf("SC_CLK_TCK")


def speed(rig: Rig, spec: Json) -> Iterator[Row]:
    """A warm run with a target, which the model concludes in one round."""
    spec = spec | {"target": TARGET}
    with rig.operator(SHOP, Model([[("conclude", CAUSE)]])) as operator:
        operator.settles()
        investigate(rig.api, SHOP, spec, 5)
        before = operator.cpu_seconds()
        runs = investigate(rig.api, SHOP, spec, 100)
        yield Row("Own CPU for a warm run with a target, ms", (operator.cpu_seconds() - before) * 10, 6)
        yield Row("Create to Complete, median ms", median(run.seconds for run in runs) * 1000, 150)
        for tool in dict.fromkeys(step["tool"] for step in runs[0].status["trace"]):
            steps = [step for run in runs for step in run.status["trace"] if step["tool"] == tool]
            yield Row(f"  of which {tool}, ms", median(step["durationMs"] for step in steps))
        yield Row("Status writes, most", max(run.writes for run in runs), 4)
        yield Row("Status size, KiB", len(json.dumps(runs[0].status)) / 1024)
        started, others_before = time.monotonic(), machine_cpu_seconds() - operator.cpu_seconds()
        investigate(rig.api, SHOP, spec, 200, at_once=20)
        yield Row("Such runs a second, 20 at once", 200 / (time.monotonic() - started), at_least=40)
        others = machine_cpu_seconds() - operator.cpu_seconds() - others_before
        yield Row("  CPU of the cluster, the stores and this script for each, ms", others * 5)
        time.sleep(5)
        yield Row("Idle memory after those 305 runs, MiB", operator.mebibytes())


def slow_tools(rig: Rig, spec: Json) -> Iterator[Row]:
    delays = {"slow_a": 1.0, "slow_b": 1.5, "slow_c": 2.0}

    def answer(request: bytes) -> bytes:
        # The first look's own queries are answered at once.
        time.sleep(sum(delay for name, delay in delays.items() if name.encode() in request))
        return json.dumps({"data": {"result": [{"metric": {}, "values": [[time.time(), "1"]]}]}}).encode()

    model = Model([[("query_metrics", {"promql": name}) for name in delays], GIVE_UP])
    with rig.operator(SHOP, model, prometheus={"url": serve(answer, "application/json")}):
        investigate(rig.api, SHOP, spec, 1)
    seconds = model.requests[1][0] - model.requests[0][0]
    yield Row("A round of three slow tools, times the slowest", seconds / max(delays.values()), 1.1)
    yield Row("  saving over running them in turn, %", 100 * (1 - seconds / sum(delays.values())))


def in_flight(rig: Rig, spec: Json) -> Iterator[Row]:
    model = Model(THREE_ROUNDS, delay=2)
    with rig.operator(SHOP, model, concurrency=500) as operator:
        operator.leads()
        most, deadline = [0.0], time.monotonic() + 120

        def open_gate_once_all_are_in_flight() -> None:
            while most[0] < 500 and time.monotonic() < deadline:
                time.sleep(0.5)
                most[0] = max(most[0], operator.metric("inquest_runs_in_flight"))
            model.gate.set()

        model.gate.clear()
        threading.Thread(target=open_gate_once_all_are_in_flight, daemon=True).start()
        investigate(rig.api, SHOP, spec, 500, at_once=500)
        yield Row("Peak memory with 500 runs in flight, MiB", operator.mebibytes("VmHWM"), 200)
        yield Row("  runs that were in flight at once", most[0], at_least=500)


def stored(rig: Rig, spec: Json) -> Iterator[Row]:
    namespace, model = rig.namespace("archive"), Model([GIVE_UP])
    run = recorded_run(rig, SNAPSHOTS / "exec-format-error.json.gz")
    # As those of alerts do, each waits for the day on which it is deleted.
    run["spec"]["ttlSecondsAfterFinished"] = 10**9
    # A run from a snapshot has no generation. Without one, the operator would write every status again.
    for condition in run["status"]["conditions"]:
        condition["observedGeneration"] = 1

    def pick_up() -> tuple[float, float]:
        with rig.operator(namespace, model, loki=None, prometheus=None) as operator:
            operator.settles()
            memory = operator.mebibytes()
            return memory, median(one.seconds for one in investigate(rig.api, namespace, spec, 50)) * 1000

    _, before = pick_up()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: rig.api.store(namespace, run), range(10_000)))
    memory, after = pick_up()
    yield Row("Memory with 10,000 finished stored, MiB", memory, 64)
    yield Row("  a one-round run with none stored, median ms", before)
    # The margin is for the noise between two medians.
    yield Row("  and with those stored, median ms", after, before * 1.25)


def pods(rig: Rig, spec: Json) -> Iterator[Row]:
    namespace = rig.namespace("crowd")
    model = Model([[("get_pod_status", {"pod_name": "pod-7"}), ("list_resources", {"kind": "pods"})], GIVE_UP])

    def add(number: int) -> None:
        pod = {"schedulerName": "none", "containers": [{"name": "app", "image": "busybox:1.35"}]}
        rig.api.send(
            "POST", f"/api/v1/namespaces/{namespace}/pods", {"metadata": {"name": f"pod-{number}"}, "spec": pod}
        )

    def cost(numbers: range) -> tuple[float, float]:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(add, numbers))
        with rig.operator(namespace, model, loki=None, prometheus=None) as operator:
            operator.settles()
            investigate(rig.api, namespace, spec, 1)
            before = operator.cpu_seconds()
            investigate(rig.api, namespace, spec, 10)
            return (operator.cpu_seconds() - before) * 100, operator.mebibytes("VmHWM")

    time.sleep(2)
    (few_cpu, few_memory), (many_cpu, many_memory) = cost(range(200)), cost(range(200, 2000))
    yield Row("Own CPU per run with 2,000 pods, ms", many_cpu)
    yield Row("  times that with 200", many_cpu / few_cpu, 11)
    yield Row("Peak memory with 2,000 pods, MiB", many_memory)
    yield Row("  times that with 200", many_memory / few_memory, 11)


def digest(binary: str, files: list[Path]) -> Iterator[Row]:
    """Made-up logs in real programs' formats, and `files`."""

    def measure(lines: int, *logs: str | Path) -> list[Json]:
        return [json.loads(line) for line in subprocess.check_output([binary, str(lines), *logs]).splitlines()]

    # The most that one read takes from a store.
    made_up = measure(60_000)
    for log in made_up + (measure(60_000, *files) if files else []):
        name, megabytes = Path(log["log"]).name, log["bytes"] / 1e6
        target = 100 if log in made_up else None
        yield Row(f"Digesting and redacting {name}, MB/s", megabytes / log["digesting"], at_least=target)
        yield Row("  redacting every line, as a snapshot does, MB/s", megabytes / log["redacting"])
        if log["searching"]:
            yield Row("  rg -c, with its start, MB/s", megabytes / log["searching"])
    for name in ("nginx", "json-free-text"):
        few, many = measure(50_000, name)[0], measure(500_000, name)[0]
        # Ten times the input, and a margin for the processor's caches.
        yield Row(f"Digest time, 10 times the lines of {name}", many["digesting"] / few["digesting"], 11)
        yield Row("  memory", many["peakKiB"] / few["peakKiB"], 10)
