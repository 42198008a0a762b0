//! What a workload's containers use, set against their limits.

use jiff::Timestamp;

use super::{
    output::Output,
    series::{chart, series_summary},
};
use crate::{
    facts::{Series, Usage, Workload, WorkloadState, containers, limit, pod_limit, statuses},
    text::{clock::Clock, quantity},
};

/// Samples miss the very top of a short peak.
const NEAR_LIMIT: f64 = 0.8;
const THROTTLED: &str = "CPU periods throttled";

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub fn throttling_line(container: &str, series: &Series, end: Timestamp, clock: &Clock) -> String {
    format!("{container} {THROTTLED}: {}", series_summary(series, percent, end, clock))
}

/// The containers whose memory came close to their limit. The kernel may have killed a process, and left the rest.
pub fn near_limit_lines<'a>(state: &'a WorkloadState, clock: &'a Clock) -> impl Iterator<Item = String> {
    let all_used = state.usage.iter().flat_map(|usage| &usage.containers);
    containers(state.workload.spec()).zip(all_used).filter_map(|(container, used)| {
        let ((at, peak), limit) = (used.memory_bytes.as_ref()?.peak()?, limit(container, "memory")?);
        if peak < NEAR_LIMIT * quantity::parse(limit)? {
            return None;
        }
        Some(format!("{} memory (limit {limit}): peak {} at {}", container.name, quantity::bytes(peak), clock.show(at)))
    })
}

pub fn write_usage(usage: &Usage, workload: &Workload, end: Timestamp, clock: &Clock, output: &mut Output) {
    type Show = fn(f64) -> String;
    let (mut lines, spec) = (Vec::new(), workload.spec());
    for (container, used) in containers(spec).zip(&usage.containers) {
        let measures: [(&Option<Series>, &str, &str, Show); 3] = [
            (&used.memory_bytes, "memory", "bytes", quantity::bytes),
            (&used.cpu_cores, "cpu", "cores", |cores| format!("{}m", quantity::number(cores * 1000.0))),
            (&used.throttled, THROTTLED, "share", percent),
        ];
        // Prometheus repeats a container's last sample for minutes after it has ended.
        let own = workload.pods().flat_map(statuses).filter(|status| status.name == container.name);
        let is_running = own.flat_map(|status| &status.state).any(|state| state.running.is_some());
        for (series, name, unit, show) in measures {
            let Some(series) = series else { continue };
            let against = match (limit(container, name), pod_limit(spec, name)) {
                (Some(own), _) => format!(" (limit {own})"),
                (None, Some(shared)) => format!(" (the pod's limit {shared})"),
                (None, None) => String::new(),
            };
            let summary = match series.peak() {
                Some((_, peak)) if !is_running => format!("not running now, peak {}", show(peak)),
                _ => series_summary(series, show, end, clock),
            };
            lines.push(format!("{} {name}{against}: {summary}", container.name));
            output.series.extend(chart(series, format!("{}/{} {name} ({unit})", workload.id.name, container.name)));
        }
    }
    if lines.is_empty() {
        output.line("Usage: unknown, Prometheus has no samples of these containers.");
    }
    output.section("Usage, of the highest replica; samples can miss a short peak", lines);
    output.checks.extend(usage.queries.iter().cloned());
}
