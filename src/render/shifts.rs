//! A change in behaviour, and a suspect, in words.

use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;

use super::{fields::field_change_line, service::service_line, workload::workload_state};
use crate::{
    facts::{ChangeKind, Shift, Signal, Surveyed, troubles},
    rules::{Observation, RankedSuspect, Symptom},
    text::{clock::Clock, cut, names::listed, quantity, wording::Wording},
};

pub fn duration_text(seconds: f64) -> String {
    if seconds < 1.0 {
        format!("{} ms", quantity::number((seconds * 1e4).round() / 10.0))
    } else {
        format!("{} s", quantity::number((seconds * 10.0).round() / 10.0))
    }
}

pub(super) fn value_text(signal: Signal, value: f64) -> String {
    match signal {
        Signal::Traffic => format!("{}/s", quantity::number((value * 10.0).round() / 10.0)),
        Signal::ErrorShare | Signal::Throttling => format!("{:.0}%", value * 100.0),
        Signal::Latency => duration_text(value),
        Signal::Cpu => format!("{:.0}m", value * 1000.0),
        Signal::Memory => quantity::bytes(value),
        Signal::Silence => format!("{value:.0} lines a minute"),
        Signal::UnitlessLatency | Signal::Gauge => quantity::number(value),
    }
}

fn until(end: Option<Timestamp>, clock: &Clock) -> Wording {
    end.map(|end| clock.show(end)).map(|end| say!("; over since {end}", "；已于 {end} 结束")).unwrap_or_default()
}

pub fn shift_text(shift: &Shift, clock: &Clock) -> Wording {
    let (measure, at, [before, after]) = (
        &shift.measure,
        clock.show(shift.onset),
        [shift.before, shift.after].map(|value| value_text(shift.signal, value)),
    );
    let change = match shift.signal {
        Signal::Silence => say!("{measure} stopped at {at}, from {before}", "日志在 {at} 停止输出，此前为 {before}"),
        _ if shift.after < shift.before => {
            say!(
                "{measure} fell from {before} to {after}, starting at {at}",
                "{measure} 自 {at} 起从 {before} 降到 {after}"
            )
        }
        _ => say!(
            "{measure} rose from {before} to {after}, starting at {at}",
            "{measure} 自 {at} 起从 {before} 升到 {after}"
        ),
    };
    change.followed_by(&until(shift.end, clock))
}

/// A line without the time at its start, which the reader is told anyway.
pub(super) fn gist(line: &str) -> String {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\[?[0-9]{4}[-/][0-9/-]{5}[T ][0-9:.,]+(?:Z| UTC| ?[+-][0-9:]+)?\]? ").expect("a fixed pattern")
    });
    cut::one_line(&TIME.replace(line, ""), 180)
}

pub fn symptom_text(symptom: &Symptom<'_>, workload: Option<&Surveyed>, clock: &Clock) -> Wording {
    match symptom.observation {
        Observation::Broken(summary) => Wording::plain(workload_state(summary, clock)),
        Observation::Crashed(how) => {
            let at = symptom.onset.map(|at| clock.show(at)).unwrap_or_default();
            say!("a container ended at {at} ({how}), and runs again", "有容器在 {at} 退出（{how}），现已重新运行")
        }
        Observation::Errors(pattern) => {
            let (count, at, said) = (pattern.count, clock.show(pattern.began()), gist(pattern.telling_line()));
            let mut text = match pattern.rise {
                Some(rise) if rise.earlier > 0 => {
                    let [before, after] = [rise.before_per_second, rise.after_per_second]
                        .map(|rate| quantity::number((rate * 600.0).round() / 10.0));
                    say!(
                        "a line went from {before} to {after} a minute at {at}",
                        "一条日志在 {at} 从每分钟 {before} 次升到 {after} 次"
                    )
                }
                _ if symptom.onset.is_some() => {
                    say!("logged {count}x, new since {at}", "自 {at} 起新出现，记录了 {count} 次")
                }
                _ => {
                    say!("logged {count}x, with no earlier log to compare", "记录了 {count} 次，没有更早的日志可供比较")
                }
            };
            if let Some(workload) = workload
                && pattern.is_repeated()
                && pattern.pods.len() < workload.summary.ready
            {
                let pods = listed(&pattern.pods, 2);
                text = text.followed_by(&say!(", only by {pods}", "，仅见于 {pods}"));
            }
            let end = symptom.end.filter(|end| *end > pattern.first);
            text.followed_by(&until(end, clock)).followed_by(&Wording::plain(format!(": {said}")))
        }
        Observation::Shift(shift) => shift_text(shift, clock),
        Observation::Service(service) => Wording::plain(cut::one_line(&service_line(service, None, clock), 300)),
        Observation::Node(node) => Wording::plain(troubles(node).join(", ")),
        Observation::SlowNode => {
            say!("unrelated workloads on it became slow together", "其上互不相关的工作负载同时变慢")
        }
    }
}

/// Why it is suspect, on one line: its weightiest symptom, what came with that, and what came before.
pub fn suspect_text(suspect: &RankedSuspect<'_>, clock: &Clock) -> Wording {
    let mut parts: Vec<_> =
        suspect.symptoms.first().map(|symptom| symptom_text(symptom, suspect.workload, clock)).into_iter().collect();
    let is_context = |symptom: &&Symptom<'_>| match (suspect.symptoms[0].observation, symptom.observation) {
        (Observation::Broken(_), Observation::Errors(_)) => symptom.end.is_none(),
        (Observation::Shift(first), Observation::Errors(_)) => first.signal == Signal::ErrorShare,
        (_, Observation::Shift(shift)) => !symptom.spreads() && symptom.weight >= 2.5 && shift.after > shift.before,
        _ => false,
    };
    parts.extend(
        suspect.symptoms.iter().skip(1).find(is_context).map(|symptom| symptom_text(symptom, suspect.workload, clock)),
    );
    if let Some(change) = suspect.change {
        let at = clock.show(change.at);
        parts.push(match (&change.kind, change.config_map()) {
            (ChangeKind::Created, _) => say!(
                "it started at {at}, just before the trouble, and uses the same dependency",
                "它在故障前不久（{at}）启动，且使用同一依赖"
            ),
            (_, Some(name)) => {
                say!("its ConfigMap {name} was edited at {at}, just before", "其 ConfigMap {name} 刚在 {at} 被修改")
            }
            _ => say!("it rolled out at {at}, just before", "它刚在 {at} 发布过"),
        });
        if let (Some(_), Some(_), [only]) = (&change.recorded, change.config_map(), &change.fields[..]) {
            parts.push(Wording::plain(field_change_line(only, 80)));
        }
    }
    if suspect.is_aside {
        parts.push(say!("older than the trouble, or off its path", "早于本次故障，或不在故障路径上"));
    }
    parts.into_iter().reduce(|all, part| all.followed_by(&say!("; ", "；")).followed_by(&part)).unwrap_or_default()
}
