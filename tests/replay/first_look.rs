//! What the first look shows of workloads that run, so that a model need not ask for it.

use serde_json::json;

use crate::{
    scene::Scene,
    support::{Case, call},
};

async fn brief_state(case: &str, workload: &str) -> String {
    call(Case::named(case).snapshot(), "get_pod_status", json!({"pod_name": workload, "brief": true})).await.output
}

#[tokio::test]
async fn only_the_first_suspect_s_state_is_shown_whole() {
    let case = Case::named("flag-turns-on-slow-path");
    let status = case.ask(case.snapshot()).await;
    let states = status.trace.iter().filter(|step| step.tool == "get_pod_status");
    let (brief, whole): (Vec<_>, Vec<_>) = states.partition(|step| step.arguments.contains("brief"));
    assert!(!brief.is_empty());
    assert_eq!(Vec::from_iter(whole.iter().map(|step| &*step.arguments)), [r#"{"pod_name":"api"}"#]);
    assert!(whole[0].output.contains("live_stock_badges"), "{}", whole[0].output);
}

#[tokio::test]
async fn a_brief_state_shows_memory_only_near_its_limit() {
    for (case, is_shown) in [("gunicorn-worker-oom-killed", true), ("flag-turns-on-slow-path", false)] {
        let state = brief_state(case, "api").await;
        assert_eq!(state.contains("api memory (limit 256Mi): peak"), is_shown, "{state}");
    }
}

#[tokio::test]
async fn a_brief_state_shows_a_probe_that_failed_long_after_the_start() {
    for (case, is_shown) in [("healthy-after-readiness-blip", true), ("gunicorn-worker-oom-killed", false)] {
        let whole = call(Case::named(case).snapshot(), "get_pod_status", json!({"pod_name": "api"})).await.output;
        assert!(whole.contains("Readiness probe failed"), "{whole}");
        let state = brief_state(case, "api").await;
        assert_eq!(state.contains("Readiness probe failed"), is_shown, "{state}");
    }
}

#[tokio::test]
async fn routes_that_are_left_out_are_named() {
    let mut scene = Scene::healthy().silent();
    for route in ["a", "b", "c", "d", "e", "f"] {
        scene = scene.logged(300, 0, &format!("method=GET path=/{route} status=200"));
    }
    let scene = scene.logged(40, 20, "method=GET path=/seldom status=200");
    let output = call(scene.snapshot(), "get_business_log", json!({"service_name": "api"})).await.output;
    assert!(output.contains("[left out: GET /seldom; narrow with `contains`]"), "{output}");
}
