//! Whether a check may say that all is well. It may if every source was read, there was activity to judge by, nothing
//! is broken now, and nothing got worse.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{
    finding::Finding,
    regressions::{Regression, regressions_of},
    symptoms::{Observation, Symptom, symptoms_of},
};
use crate::facts::{
    Behaviour, Comparison, Fact, Picture, Seen, ServiceFacts, ServiceFault, Severity, Signal, Survey, Surveyed,
    WorkloadId, WorkloadSummary,
};

/// In requests or in log entries.
pub const MIN_ACTIVITY: i64 = 5;
/// Metrics are sampled, so a change can show this much before its cause.
const SAMPLING_SECONDS: i64 = 45;

#[derive(Debug)]
pub enum Trouble<'a> {
    Stalled(&'a WorkloadSummary),
    Broken(&'a WorkloadSummary),
    Worse(&'a WorkloadId, Regression<'a>),
    Symptom(&'a Surveyed, Symptom<'a>),
    Service(&'a ServiceFacts),
}

/// Why health is not shown, although no trouble was seen.
#[derive(Debug, PartialEq)]
pub enum Doubt<'a> {
    Unfinished,
    Unread(&'a str),
    LogsUnread(&'a WorkloadId),
    NoActivity,
}

#[derive(Debug, Default)]
pub struct Health<'a> {
    /// Each with the step that saw it.
    pub troubles: Vec<(i32, Trouble<'a>)>,
    pub doubts: Vec<Doubt<'a>>,
    /// The workloads that were judged.
    pub judged: Vec<&'a Surveyed>,
}

impl<'a> Health<'a> {
    pub fn of(picture: &'a Picture) -> Self {
        let mut health = Self::default();
        if !picture.is_whole || picture.is_past {
            health.doubts.push(Doubt::Unfinished);
        }
        let comparison = picture.comparison();
        match comparison {
            Some(comparison) if picture.survey().is_some() => health.add_comparison(comparison),
            // Those two say themselves what they lack. Other calls may be about a neighbour that has no part in it.
            _ => health.doubts.extend(picture.failures.iter().map(|failure| Doubt::Unread(failure))),
        }
        let Some(survey) = picture.survey() else {
            health.doubts.push(Doubt::Unfinished);
            return health;
        };
        let subjects = subjects_of(picture, survey.facts);
        health.add_survey(survey, &subjects, comparison.map(|seen| seen.facts), picture.now);
        let is_active = match comparison {
            Some(comparison) => comparison.facts.all().any(|one| is_active(&one.after)),
            None => {
                let is_near =
                    |one: &&Surveyed| subjects.contains(one.id()) || one.calls.iter().any(|id| subjects.contains(id));
                survey.facts.workloads.iter().filter(is_near).any(has_logged_enough)
            }
        };
        if !is_active {
            health.doubts.push(Doubt::NoActivity);
        }
        health
    }

    pub fn is_shown(&self) -> bool {
        self.troubles.is_empty() && self.doubts.is_empty()
    }

    /// The rules take an error for live until it has been silent for a while. A comparison knows better: the errors
    /// of the handover, or those that the rollout has mended, are over.
    pub fn outdates(&self, finding: &Finding, picture: &Picture) -> bool {
        let Some(Seen { facts: comparison, .. }) = picture.comparison() else { return false };
        let has_errors =
            |after: &Behaviour| after.requests.failed > 0 || after.patterns.iter().any(|(_, one)| one.error);
        let rests_on_log = finding.evidence.iter().any(|cited| matches!(cited.fact, Fact::LogLine(_) | Fact::Shift(_)));
        let is_over = rests_on_log && !comparison.all().any(|one| has_errors(&one.after));
        // The pods that are starting now are those of the next rollout, which has a check of its own.
        self.troubles.is_empty() && (is_over || comparison.is_replaced)
    }

    fn add_comparison(&mut self, Seen { step, facts: comparison }: Seen<'a, Comparison>) {
        self.doubts.extend(comparison.unread.iter().map(|why| Doubt::Unread(why)));
        if comparison.is_stalled && !comparison.workload.is_broken {
            self.troubles.push((step, Trouble::Stalled(&comparison.workload.summary)));
        }
        for compared in comparison.all() {
            if compared.is_broken {
                self.troubles.push((step, Trouble::Broken(&compared.summary)));
            }
            let worse = regressions_of(compared).into_iter().map(|found| Trouble::Worse(&compared.summary.id, found));
            self.troubles.extend(worse.map(|trouble| (step, trouble)));
        }
    }

    /// Judges the subjects, what they call, and the callers that were compared.
    fn add_survey(
        &mut self,
        Seen { step, facts: survey }: Seen<'a, Survey>,
        subjects: &BTreeSet<&WorkloadId>,
        comparison: Option<&Comparison>,
        now: Timestamp,
    ) {
        self.doubts.extend(survey.unread.iter().map(|why| Doubt::Unread(why)));
        let below: BTreeSet<_> =
            subjects.iter().filter_map(|id| survey.get(id)).flat_map(|subject| survey.below(subject)).collect();
        for one in &survey.workloads {
            let is_compared = comparison.is_some_and(|comparison| comparison.get(one.id()).is_some());
            if !is_compared && !subjects.contains(one.id()) && !below.contains(one.id()) {
                continue;
            }
            self.judged.push(one);
            match &one.logs {
                Some(logs) => self.doubts.extend(logs.unread.iter().map(|why| Doubt::Unread(why))),
                None if one.summary.ready > 0 && !is_compared => self.doubts.push(Doubt::LogsUnread(one.id())),
                None => {}
            }
            let counts = |symptom: &Symptom<'_>| {
                is_trouble(symptom, one) && comparison.is_none_or(|comparison| adds_to(comparison, symptom, one))
            };
            let symptom = symptoms_of(one, now).into_iter().find(counts);
            self.troubles.extend(symptom.map(|symptom| (step, Trouble::Symptom(one, symptom))));
        }
        // A port may be served without being declared, and a Service that nothing uses harms nobody.
        for service in survey.services.iter().filter(|service| service.fault != Some(ServiceFault::PortNotDeclared)) {
            let needs_it = |one: &&Surveyed| {
                one.summary.ready > 0 && (one.called_services.contains(&service.name) || one.id().name == service.name)
            };
            if self.judged.iter().any(needs_it) {
                self.troubles.push((step, Trouble::Service(service)));
            }
        }
    }
}

/// The workloads that the check is about. With nothing named, that is all of them.
fn subjects_of<'a>(picture: &'a Picture, survey: &'a Survey) -> BTreeSet<&'a WorkloadId> {
    if !picture.is_pointed {
        return survey.workloads.iter().map(Surveyed::id).collect();
    }
    let opened = picture.states().map(|state| &state.facts.workload);
    let named = opened.filter(|workload| picture.starts.is_empty() || picture.starts.contains(&workload.id));
    let compared = picture.comparison().map(|seen| &seen.facts.workload.summary.id);
    named.flat_map(|workload| workload.members()).chain(compared).collect()
}

fn is_active(behaviour: &Behaviour) -> bool {
    behaviour.requests.total >= MIN_ACTIVITY || behaviour.other_entries >= MIN_ACTIVITY
}

/// What a program prints as it starts is no sign that it works.
fn has_logged_enough(one: &Surveyed) -> bool {
    let Some(logs) = &one.logs else { return false };
    let lasting = logs.patterns.iter().filter(|pattern| {
        !pattern.is_request && !pattern.is_known_noise && pattern.last.as_second() - pattern.first.as_second() > 1
    });
    one.requests >= MIN_ACTIVITY || lasting.map(|pattern| pattern.count as i64).sum::<i64>() >= MIN_ACTIVITY
}

/// Whether a symptom goes on, and is more than a busy day or a stray line.
fn is_trouble(symptom: &Symptom<'_>, one: &Surveyed) -> bool {
    if symptom.end.is_some() {
        return false;
    }
    match symptom.observation {
        Observation::Errors(pattern) => {
            let requests: usize = one.logs.iter().flat_map(|logs| &logs.routes).map(|route| route.count).sum();
            let is_lasting_error = pattern.severity >= Severity::Error && pattern.count * 100 > requests;
            let fills_the_log = one.logs.as_ref().is_some_and(|logs| pattern.count * 4 >= logs.lines);
            pattern.is_repeated()
                && !pattern.is_bad_request()
                && (symptom.onset.is_some() || is_lasting_error || fills_the_log)
        }
        Observation::Shift(shift) => !matches!(shift.signal, Signal::Cpu | Signal::Memory | Signal::Traffic),
        _ => true,
    }
}

/// Whether the survey has seen something since the rollout that the comparison cannot see.
fn adds_to(comparison: &Comparison, symptom: &Symptom<'_>, one: &Surveyed) -> bool {
    let is_compared = comparison.get(one.id()).is_some();
    let is_since = |onset: Timestamp| onset.as_second() >= comparison.started.as_second() - SAMPLING_SECONDS;
    match symptom.observation {
        Observation::Shift(shift) => {
            let is_from_metrics = one.shifts.iter().any(|other| std::ptr::eq(other, shift));
            is_since(shift.onset) && (is_from_metrics || !is_compared || shift.signal == Signal::Gauge)
        }
        _ if is_compared => false,
        Observation::Errors(pattern) => symptom.onset.is_some_and(is_since) && pattern.last >= comparison.after.start,
        Observation::Crashed(_) => symptom.onset.is_some_and(is_since),
        _ => true,
    }
}
