//! The survey against a real Prometheus that holds series as each project names and labels them.

use jiff::Timestamp;
use serde_json::json;

use crate::{
    metric_tools::prometheus,
    support::{Lab, Workbench, assert_has, assert_lacks, deployment, service},
};

const SLOWER: &str = "p95 latency rose from 95 ms to 2.9 s";
const FAILING: &str = "error share rose from 0% to 40%";
/// How long ago the trouble began, in seconds.
const ONSET: i64 = 600;

/// Writes one workload's series. Of each pair of values, the second holds from the onset if it is troubled.
struct Exporter {
    /// Goes into the label `source`, by which one survey is kept to one source.
    source: &'static str,
    namespace: String,
    name: &'static str,
    pod: String,
    is_troubled: bool,
    now: i64,
    page: String,
}

impl Exporter {
    /// A sample every 30 s. They reach a little into the future, so that they last as long as the test.
    fn series(&mut self, metric: &str, labels: &str, value_at: impl Fn(i64) -> f64) {
        let labels = labels.replace("NAMESPACE", &self.namespace).replace("NAME", self.name).replace("POD", &self.pod);
        let pairs = labels.split(' ').map(|pair| pair.replace('=', "=\"") + "\"");
        let labels = pairs.collect::<Vec<_>>().join(",");
        for age in (-300..=2100).rev().step_by(30) {
            let (value, time) = (value_at(age), (self.now - age) * 1000);
            self.page += &format!("{metric}{{source=\"{}\",{labels}}} {value} {time}\n", self.source);
        }
    }

    fn gauge(&mut self, metric: &str, labels: &str, [before, after]: [f64; 2]) {
        let after = if self.is_troubled { after } else { before };
        self.series(metric, labels, |age| if age > ONSET { before } else { after });
    }

    /// The values are rates a second.
    fn counter(&mut self, metric: &str, labels: &str, [before, after]: [f64; 2]) {
        let after = if self.is_troubled { after } else { before };
        self.series(metric, labels, |age| {
            before * (3600 - age.max(ONSET)) as f64 + after * (ONSET - age).max(0) as f64
        });
    }

    /// Ten requests a second, of which four come to fail.
    fn failing(&mut self, metric: &str, labels: &str, good: &str, bad: &str) {
        self.counter(metric, &format!("{labels} {good}"), [10.0, 6.0]);
        self.counter(metric, &format!("{labels} {bad}"), [0.0, 4.0]);
    }

    /// Ten requests a second, which take 50 ms and then 2 s. `second` is a second in the metric's unit.
    fn timer(&mut self, family: &str, labels: &str, second: f64) {
        self.counter(&format!("{family}_count"), labels, [10.0, 10.0]);
        self.counter(&format!("{family}_sum"), labels, [0.5 * second, 20.0 * second]);
    }

    fn histogram(&mut self, family: &str, labels: &str, second: f64) {
        self.timer(family, labels, second);
        for (bound, after) in [(0.1, 0.0), (1.0, 0.0), (3.0, 10.0), (f64::INFINITY, 10.0)] {
            let bound = (bound * second).to_string().replace("inf", "+Inf");
            self.counter(&format!("{family}_bucket"), &format!("{labels} le={bound}"), [10.0, after]);
        }
    }
}

const SCRAPED: &str = "namespace=NAMESPACE pod=POD";
const ISTIO: &str = "namespace=NAMESPACE pod=POD destination_workload=NAME destination_workload_namespace=NAMESPACE";
const LINKERD: &str = "namespace=NAMESPACE pod=POD deployment=NAME direction=inbound";
const OTEL: &str = "k8s_namespace_name=NAMESPACE job=NAMESPACE/NAME";
const INGRESS: &str = "namespace=ingress-nginx pod=controller-0 exported_namespace=NAMESPACE";

fn istio(to: &mut Exporter) {
    let inside = format!("{ISTIO} reporter=destination source_workload=web source_workload_namespace=NAMESPACE");
    to.histogram("istio_request_duration_milliseconds", &inside, 1000.0);
    to.counter("istio_requests_total", &format!("{inside} response_code=200"), [10.0, 10.0]);
    to.counter("istio_request_messages_total", &inside, [10.0, 90.0]);
}

fn istio_with_an_outside_caller(to: &mut Exporter) {
    let callers = [("web", "NAMESPACE", [4.0, 4.0]), ("rival-crawler", "rival", [1.0, 46.0])];
    for (caller, namespace, rates) in callers {
        // Both ends report each request.
        for reporter in ["source", "destination"] {
            let from = format!("source_workload={caller} source_workload_namespace={namespace}");
            to.counter("istio_requests_total", &format!("{ISTIO} reporter={reporter} {from} response_code=200"), rates);
        }
    }
}

fn istio_grpc(to: &mut Exporter) {
    let labels = format!("{ISTIO} reporter=destination response_code=200");
    to.failing("istio_requests_total", &labels, "grpc_response_status=0", "grpc_response_status=14");
}

fn linkerd(to: &mut Exporter) {
    to.histogram("response_latency_ms", LINKERD, 1000.0);
    to.failing("response_total", LINKERD, "classification=success", "classification=failure");
    to.counter("inbound_http_authz_deny_total", LINKERD, [0.0, 4.0]);
    let call = "namespace=NAMESPACE deployment=web direction=outbound dst_namespace=NAMESPACE dst_deployment=NAME";
    to.counter("request_total", call, [10.0, 10.0]);
}

/// A ServiceMonitor sets `service` itself, which moves the controller's own label aside.
fn ingress_by_service_monitor(to: &mut Exporter) {
    ingress(to, &format!("{INGRESS} service=controller-metrics exported_service=NAME-http"));
}

fn ingress_by_annotation(to: &mut Exporter) {
    ingress(to, &format!("{INGRESS} service=NAME-http"));
}

fn ingress(to: &mut Exporter, labels: &str) {
    to.histogram("nginx_ingress_controller_request_duration_seconds", labels, 1.0);
    to.failing("nginx_ingress_controller_requests", labels, "status=200", "status=502");
}

fn otel_http(to: &mut Exporter) {
    to.histogram("http_server_request_duration_seconds", &format!("{OTEL} http_response_status_code=200"), 1.0);
}

fn otel_http_errors(to: &mut Exporter) {
    let [good, bad] = ["http_response_status_code=200", "http_response_status_code=500"];
    to.failing("http_server_request_duration_seconds_count", OTEL, good, bad);
}

fn otel_rpc(to: &mut Exporter) {
    let [good, bad] = ["rpc_response_status_code=OK", "rpc_response_status_code=UNAVAILABLE"];
    to.failing("rpc_server_call_duration_seconds_count", OTEL, good, bad);
}

fn older_otel_rpc(to: &mut Exporter) {
    to.histogram("rpc_server_duration_milliseconds", &format!("{OTEL} rpc_grpc_status_code=0"), 1000.0);
}

/// It has no buckets unless they are turned on. The count of active requests is a gauge.
fn micrometer(to: &mut Exporter) {
    to.timer("http_server_requests_seconds", &format!("{SCRAPED} status=200 outcome=SUCCESS"), 1.0);
    to.counter("http_server_requests_active_seconds_count", SCRAPED, [0.0, 1.0]);
}

fn plain(to: &mut Exporter) {
    to.histogram("shop_request_duration_seconds", SCRAPED, 1.0);
    to.failing("shop_requests_total", SCRAPED, "code=200", "code=500");
    to.counter("shop_request_errors_total", SCRAPED, [0.0, 4.0]);
}

fn recording_rules(to: &mut Exporter) {
    let labels = "namespace=NAMESPACE service=NAME-http";
    to.gauge("service:request_duration_milliseconds:p99", labels, [40.0, 2300.0]);
    to.gauge("service:request_errors:percent", labels, [0.9, 30.0]);
}

fn postgres(to: &mut Exporter) {
    for state in ["active", "idle"] {
        to.gauge("pg_stat_activity_count", &format!("{SCRAPED} state={state}"), [4.0, 50.0]);
        to.gauge("pg_stat_activity_max_tx_duration", &format!("{SCRAPED} state={state}"), [1.0, 300.0]);
    }
}

fn mysql(to: &mut Exporter) {
    to.gauge("mysql_global_status_threads_running", SCRAPED, [2.0, 64.0]);
}

fn redis(to: &mut Exporter) {
    to.gauge("redis_blocked_clients", SCRAPED, [0.0, 25.0]);
}

type Source = (&'static str, fn(&mut Exporter), &'static [&'static str]);

/// Each source, with all that the survey should say of it.
const SOURCES: [Source; 16] = [
    ("istio", istio, &[SLOWER]),
    ("istio-outside", istio_with_an_outside_caller, &["traffic rose from 5/s to 50/s"]),
    ("istio-grpc", istio_grpc, &[FAILING]),
    ("linkerd", linkerd, &[SLOWER, FAILING]),
    ("ingress-monitor", ingress_by_service_monitor, &[SLOWER, FAILING]),
    ("ingress-annotation", ingress_by_annotation, &[SLOWER, FAILING]),
    ("otel-http", otel_http, &[SLOWER]),
    ("otel-http-errors", otel_http_errors, &[FAILING]),
    ("otel-rpc", otel_rpc, &[FAILING]),
    ("otel-rpc-older", older_otel_rpc, &[SLOWER]),
    ("micrometer", micrometer, &["mean latency rose from 50 ms to 2 s"]),
    ("plain", plain, &[SLOWER, FAILING]),
    ("rules", recording_rules, &[":p99 rose from 40 ms to 2.3 s", ":percent rose from 1% to 30%"]),
    ("postgres", postgres, &["pg_stat_activity_count rose from 8 to 100", "max_tx_duration rose from 1 to 300"]),
    ("mysql", mysql, &["mysql_global_status_threads_running rose from 2 to 64"]),
    ("redis", redis, &["redis_blocked_clients rose from 0 to 25"]),
];

/// Whether the survey says this of `api`, with a time that a rate's window can explain.
fn tells(survey: &str, shift: &str, now: i64) -> bool {
    let mut times = (now - ONSET..now - ONSET + 150).map(|second| Timestamp::from_second(second).unwrap());
    times.any(|time| {
        let text = format!("{shift}, starting at {}", time.strftime("%H:%M:%S"));
        survey.lines().any(|line| line.contains("Deployment api: ") && line.contains(&text))
    })
}

#[tokio::test]
async fn a_shift_is_found_in_the_metrics_of_each_source() {
    let lab = Lab::new("survey").await;
    for name in ["api", "steady", "web"] {
        lab.apply_all([
            deployment(name, "sleep 3600", json!({}), json!({})),
            service(&format!("{name}-http"), name, 80),
        ])
        .await;
    }
    lab.kubectl(&["wait", "--for=condition=Available", "deployment", "--all", "--timeout=90s"]).await.success();
    let (now, mut page) = (Timestamp::now().as_second(), String::new());
    for (name, is_troubled) in [("api", true), ("steady", false)] {
        let selector = format!("app={name}");
        let pod =
            lab.kubectl(&["get", "pods", "-l", &selector, "-o=jsonpath={.items[0].metadata.name}"]).await.success();
        let mut exporter = Exporter { source: "", namespace: lab.namespace.clone(), name, pod, is_troubled, now, page };
        for (source, write, _) in SOURCES {
            exporter.source = source;
            write(&mut exporter);
        }
        page = exporter.page;
    }
    let (url, _server) = prometheus(&lab, page).await;

    let mut wrong = Vec::new();
    for (source, _, shifts) in SOURCES {
        let settings = json!({"prometheus": {"url": url, "matchers": {"source": source}}});
        let _operator = lab.operator(settings).await;
        let survey =
            lab.investigate(source, json!({"question": "look", "model": "rules"})).await.trace.remove(0).output;
        let is_right = shifts.iter().all(|shift| tells(&survey, shift, now))
            && survey.matches(" rose from ").count()
                == shifts.iter().map(|shift| survey.matches(shift).count()).sum::<usize>()
            && survey.lines().any(|line| line.starts_with("Nothing unusual in") && line.contains("steady"))
            && survey.contains("web → api, steady") == ["istio", "istio-outside", "linkerd"].contains(&source)
            && !survey.contains("rival");
        if !is_right {
            wrong.push(format!("{source} should give {shifts:?}:\n{survey}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));

    let bench = Workbench::new(&lab, json!({"prometheus": {"url": url}})).await;
    let together = bench.call("survey_namespace", json!({})).await;
    assert_has(&together.output, &["1. Deployment api: ", "web → api, steady"]);
    assert_lacks(&together.output, &["Not read"]);
    let metrics = bench.call("query_metrics", json!({"workload_name": "api"})).await;
    assert_has(&metrics.output, &["shop_requests_total", "redis_blocked_clients"]);
    assert_has(&bench.call("list_resources", json!({"kind": "events"})).await.output, &["ScalingReplicaSet"]);
    assert_lacks(&bench.sent(), &["rival"]);
}

#[tokio::test]
async fn a_missing_host_is_found_in_another_namespace_only_within_the_scope() {
    let lab = Lab::new("missing-host").await;
    let other = lab.another_namespace("data").await;
    lab.kubectl(&["-n", &other, "create", "service", "clusterip", "orders-db", "--tcp=5432"]).await.success();
    let script = "while true; do echo 'ERROR dial tcp: lookup orders-db: no such host'; sleep 1; done";
    let env = json!([{"name": "DB_HOST", "value": "orders-db"}, {"name": "CACHE_HOST", "value": "never-dialled"}]);
    lab.apply_all([deployment("api", script, json!({}), json!({"env": env}))]).await;
    lab.shows("logs deployment/api", "no such host").await;
    let survey = async |name: &str, granted: &[&str]| {
        let bench = Workbench::named(&lab, name, json!({"access": {&lab.namespace: {"namespaces": granted}}})).await;
        bench.call("survey_namespace", json!({})).await.output
    };
    let (narrow, wide) = (survey("narrow", &[]).await, survey("wide", &[&other]).await);
    assert_has(&wide, &[&format!("dials orders-db, which is no Service here; namespace {other} has one")]);
    assert_has(&narrow, &["dials orders-db, which is no Service here"]);
    assert_lacks(&narrow, &[&other, "never-dialled"]);
}
