//! What was read of a log: where it came from, and then its patterns or lines.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{
    log_patterns::{patterns_text, raw_text},
    output::Output,
    shifts::{duration_text, shift_text},
};
use crate::{
    api::{MomentKind, Outcome},
    facts::{LogFacts, LogSource, Route, Severity, Signal, is_failure},
    text::{clock::Clock, cut, names::listed},
};

const HEADER_BYTES: usize = 900;
const MAX_BODY_BYTES: usize = 6000;
const MAX_SHIFTS: usize = 4;
const MAX_ROUTES: usize = 6;

/// What was asked for, which the heading repeats.
#[derive(Default)]
pub struct LogHeading {
    pub subject: String,
    pub level: Option<Severity>,
    pub is_search: bool,
    pub is_previous: bool,
    pub is_brief: bool,
    pub has_many_containers: bool,
}

fn heading_line(logs: &LogFacts, asked: &LogHeading, clock: &Clock) -> String {
    let source = match &logs.source {
        LogSource::Kubelet => "the kubelet".to_owned(),
        LogSource::Store(name) => name.clone(),
        LogSource::KubeletAfter(name) if logs.lines_read > 0 => format!("the kubelet ({name} has no such lines)"),
        LogSource::KubeletAfter(name) => format!("{name} and the kubelet"),
    };
    let mut text =
        format!("Logs of {} from {source}, {}: ", asked.subject, clock.show_range(logs.range.start, logs.range.end));
    match logs.written {
        Some(written) => {
            text += &format!("{} lines, written {}", logs.lines, clock.show_range(written.start, written.end))
        }
        None if logs.lines_read == 0 && !asked.is_search => text += NO_LOG_OUTPUT,
        None => text += "no line matches",
    }
    if let Some(level) = asked.level {
        text += &format!(", at {level:?} or above, of {}", logs.lines_read);
    }
    if asked.has_many_containers
        && let Ok(only) = logs.streams.iter().map(|stream| &stream.container).unique().exactly_one()
    {
        text += &format!(", all by container {only}");
    }
    if logs.garbled_lines > 0 {
        text += &format!("; {} lines were not UTF-8", logs.garbled_lines);
    }
    text + "."
}

pub const NO_LOG_OUTPUT: &str = "no log output";

pub fn logs_output(logs: &LogFacts, asked: &LogHeading, max_bytes: usize, clock: &Clock) -> Output {
    let mut output =
        Output::new(if logs.lines == 0 { Outcome::Empty } else { Outcome::Ok }, heading_line(logs, asked, clock));
    let budget = max_bytes.saturating_sub(HEADER_BYTES).min(MAX_BODY_BYTES);
    if let Some(lines) = &logs.raw {
        let (text, kept) = raw_text(lines, logs.streams.len() > 1, budget, clock);
        let count: usize = kept.iter().map(|line| line.count).sum();
        if let Some(first) = kept.first()
            && count < logs.lines
        {
            output.line(format!("The limit was hit: only the newest {count} follow, from {}.", clock.show(first.time)));
        }
        output.text += &text;
    }
    output.section("Unlike before", shift_lines(logs, clock));
    output.text += &patterns_text(logs, budget.saturating_sub(output.text.len() / 2), asked.is_brief, clock);
    output.section("Requests", route_lines(logs));
    if logs.never_ran {
        output.line(format!(
            "No such container of its present pods has {}.",
            if asked.is_previous { "an earlier run" } else { "run" }
        ));
    }
    if let Some(hint) = &logs.hint {
        output.line(hint);
    }
    logs.gaps.iter().for_each(|gap| output.gap(gap));
    output.checks.clone_from(&logs.queries);
    for pattern in logs.errors().into_iter().sorted_by_key(|pattern| Reverse((pattern.severity, pattern.count))).take(5)
    {
        output.moment(pattern.first, MomentKind::Error, format!("First of {}: {}", pattern.count, pattern.opening));
    }
    output
}

fn shift_lines<'a>(logs: &'a LogFacts, clock: &'a Clock) -> impl Iterator<Item = String> {
    logs.shifts.iter().take(MAX_SHIFTS).map(|shift| {
        let text = shift_text(shift, clock).english;
        match &shift.example {
            // A failed request stands among the errors.
            Some(example) if shift.signal != Signal::ErrorShare => {
                format!("{text}, as in: {}", cut::one_line(example, 250))
            }
            _ => text,
        }
    })
}

/// The failing routes, then the busiest, and the names of the rest. A route that was only ever turned down is a
/// scanner's, and is not shown.
fn route_lines(logs: &LogFacts) -> impl Iterator<Item = String> {
    let is_real = |route: &&Route| route.statuses.keys().any(|status| !matches!(status, 400 | 404 | 405));
    let has_failed = |route: &Route| route.statuses.keys().any(|status| is_failure(*status));
    let mut routes: Vec<_> = logs.routes.iter().filter(is_real).sorted_by_key(|route| !has_failed(route)).collect();
    let rest = routes.split_off(routes.len().min(MAX_ROUTES));
    let names = listed(rest.iter().map(|route| cut::one_line(&route.name, 50)), MAX_ROUTES);
    let left_out = (!rest.is_empty()).then(|| format!("[left out: {names}; narrow with `contains`]"));
    let slowest = routes
        .iter()
        .copied()
        .filter(|route| route.median_seconds > Some(1.0))
        .max_by_key(|route| route.median_seconds.map(f64::to_bits));
    let lines = routes.into_iter().map(move |route| {
        let statuses = route.statuses.iter().map(|(status, count)| format!("{count}x {status}")).join(", ");
        let mut line = format!("{}: {statuses}", cut::one_line(&route.name, 80));
        if let (Some(median), Some(p95)) = (route.median_seconds, route.p95_seconds) {
            line += &format!("; median {}, p95 {}", duration_text(median), duration_text(p95));
        }
        // The busiest route shows how requests are answered now, and the slowest what takes the time.
        if [logs.routes.first(), slowest].iter().flatten().any(|shown| shown.name == route.name) {
            line += &format!("; latest: {}", cut::one_line(&route.example, 200));
        }
        line
    });
    lines.chain(left_out)
}
