//! What is unusual about a workload, and what bears on its errors.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::EnvVar;

use super::{
    bearing::bearing_lines,
    deployer::deployer_lines,
    events::event_lines,
    output::Output,
    pods::write_pods,
    service::{link_lines, service_line},
    spec::resources_line,
    usage::near_limit_lines,
    workload::workload_line,
};
use crate::{
    facts::{EventSummary, Link, LogFacts, WorkloadState, containers, ready_since},
    text::{
        clock::Clock,
        names::{listed, mentions},
    },
};

const MAX_EVENTS: usize = 3;
const MAX_LISTED: usize = 8;
/// A probe that fails later than this after a start is news, even if the pod has become ready again.
const START_SECONDS: i64 = 60;

/// Services that are well share one line.
fn write_calls(state: &WorkloadState, logs: &LogFacts, clock: &Clock, output: &mut Output) {
    let is_well = |link: &Link| link.service.fault.is_none() && link.service.backends.len() == 1;
    let mut links = state.links.clone();
    let well: Vec<_> = links.known.extract_if(.., |link| is_well(link)).collect();
    links.unknown.retain(|unknown| logs.errors().iter().any(|logged| mentions(&logged.text, &unknown.host)));
    output.section("Services that it calls", link_lines(&links, &state.workload.id.namespace, clock));
    let short = |Link { service, .. }: &Link| {
        let address = service.cluster_ip.as_deref().unwrap_or("headless");
        format!("{} ({address}, port {})", service.name, service.served_ports().join(", "))
    };
    if !well.is_empty() {
        output.line(format!(
            "Services with ready endpoints that it calls: {}",
            listed(well.iter().map(short), MAX_LISTED)
        ));
    }
}

fn secret_line(variable: &EnvVar) -> Option<String> {
    let secret = variable.value_from.as_ref()?.secret_key_ref.as_ref()?;
    Some(format!("{} from Secret {}", variable.name, secret.name))
}

pub fn brief_state_output(state: &WorkloadState, logs: Option<&LogFacts>, clock: &Clock) -> Output {
    let (workload, id) = (&state.workload, &state.workload.id);
    let mut output =
        Output::ok(format!("{}, in namespace {}", workload_line(&workload.summary(), clock), id.namespace));
    if workload.restarts > 0 || workload.is_unhealthy() {
        write_pods(workload, clock, &mut output);
    }
    // Probes fail while a pod starts.
    let last_ready = workload.pods().filter_map(ready_since).max().unwrap_or_default();
    let last_start = workload.starts().max().unwrap_or_default();
    let is_after_start =
        |time: Timestamp| time > last_ready || time.as_second() - last_start.as_second() > START_SECONDS;
    let is_open = |event: &&EventSummary| event.is_warning && !event.is_past && is_after_start(event.last);
    let warnings: Vec<_> = state.events.iter().filter(is_open).cloned().collect();
    output.section("Events", event_lines(&warnings, MAX_EVENTS, clock));
    let faulty = state.services.iter().filter(|service| service.fault.is_some() && !workload.is_unhealthy());
    output.section("Its own Services", faulty.map(|service| service_line(service, Some(id), clock)));
    let failing = state.deployer.iter().filter(|deployer| !deployer.errors.is_empty());
    failing.flat_map(deployer_lines).for_each(|line| output.line(line));
    near_limit_lines(state, clock).for_each(|line| output.line(line));
    state.gaps.iter().for_each(|gap| output.gap(gap));
    let Some(logs) = logs.filter(|logs| !logs.errors().is_empty() || !logs.shifts.is_empty()) else { return output };
    write_calls(state, logs, clock, &mut output);
    if logs.errors().iter().any(|logged| logged.text.to_lowercase().contains("password")) {
        let variables = containers(workload.spec()).flat_map(|container| container.env.iter().flatten());
        output.section("Its credentials", variables.filter_map(secret_line).take(MAX_LISTED));
    }
    let resources = containers(workload.spec()).filter_map(|container| container.resources.as_ref());
    output.section("Resources", resources.filter(|resources| resources.limits.is_some()).map(resources_line));
    output.section(
        "Settings that may bear on its trouble; without `brief`, all are shown",
        bearing_lines(&state.config.settings, logs),
    );
    output
}
