//! Orders the suspects of a survey: the deepest on the failing path, the earliest, and the just changed come first.

use std::collections::BTreeSet;

use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;

use super::{
    finding::object,
    symptoms::{Observation, Symptom, symptoms_of},
    timing::TAKES_EFFECT_SECONDS,
};
use crate::{
    api::Culprit,
    facts::{Change, ChangeKind, Picture, ServiceFacts, ServiceFault, Survey, Surveyed, WorkloadId},
};

const MIN_WEIGHT: f64 = 1.5;
/// A cause may show this much later than its effect, since metrics are sampled.
const LAG_SECONDS: i64 = 45;
/// A fault this much older than the trouble did not start it.
const MUCH_OLDER_SECONDS: i64 = 600;

#[derive(Debug)]
pub struct RankedSuspect<'a> {
    pub object: Culprit,
    pub workload: Option<&'a Surveyed>,
    /// The weightiest first. Empty for one that is suspect only by a change.
    pub symptoms: Vec<Symptom<'a>>,
    /// What happened to it just before the trouble began.
    pub change: Option<&'a Change>,
    /// The workloads whose trouble it would account for.
    pub victims: Vec<&'a WorkloadId>,
    /// Its own trouble may be another suspect's doing.
    pub is_victim: bool,
    /// It is much older than the trouble, or off its path.
    pub is_aside: bool,
    score: f64,
}

impl<'a> RankedSuspect<'a> {
    fn new(object: Culprit, workload: Option<&'a Surveyed>, symptoms: Vec<Symptom<'a>>) -> Self {
        // A second kind of symptom adds a little. A second line of the same kind adds nothing.
        let kind = |symptom: &&Symptom<'_>| match symptom.observation {
            Observation::Shift(shift) => Some(shift.signal),
            _ => None,
        };
        let weights = symptoms.iter().unique_by(kind).zip([1.0, 0.2, 0.1]);
        let score = weights.map(|(symptom, share)| symptom.weight * share).sum();
        Self { object, workload, symptoms, change: None, victims: Vec::new(), is_victim: false, is_aside: false, score }
    }

    fn of_object(object: Culprit, observation: Observation<'a>, weight: f64) -> Self {
        Self::new(object, None, vec![Symptom { observation, weight, onset: None, end: None }])
    }

    pub fn is_acute(&self) -> bool {
        self.symptoms.iter().any(Symptom::is_acute)
    }

    pub fn is_called_by(&self, caller: &Surveyed) -> bool {
        match self.workload {
            Some(own) => caller.calls.contains(own.id()),
            None => caller.called_services.contains(&self.object.name),
        }
    }

    pub fn weight(&self) -> f64 {
        self.symptoms.first().map_or(0.0, |symptom| symptom.weight)
    }

    /// When its weighty symptoms began.
    pub fn onset(&self) -> Option<Timestamp> {
        self.symptoms
            .iter()
            .filter(|symptom| symptom.weight >= self.weight() * 0.6)
            .filter_map(|symptom| symptom.onset)
            .min()
    }

    fn spreading(&self) -> Option<&Symptom<'a>> {
        self.symptoms.iter().find(|symptom| symptom.spreads())
    }

    /// A pod that never got as far as running was not brought down by a call.
    fn can_be_victim(&self) -> bool {
        let Some(summary) = self.workload.map(|workload| &workload.summary) else { return false };
        let has_run = |phase: &String| {
            ["Running", "CrashLoop", "Error", "PodInitializing"].iter().any(|word| phase.starts_with(word))
        };
        (!summary.is_unhealthy || summary.phase.as_ref().is_some_and(has_run)) && self.spreading().is_some()
    }

    fn added_latency(&self) -> Option<f64> {
        let shifts = self.workload?.all_shifts().filter(|shift| shift.signal.is_latency());
        shifts.map(|shift| shift.after - shift.before).reduce(f64::max)
    }

    /// Whether its trouble is early and large enough to be behind that of a workload which calls it.
    fn accounts_for(&self, caller: &Self) -> bool {
        let (Some(own), Some(theirs)) = (self.spreading(), caller.spreading()) else { return false };
        let is_in_time = self
            .onset()
            .zip(caller.onset())
            .is_none_or(|(own, theirs)| own.as_second() <= theirs.as_second() + LAG_SECONDS);
        let is_slow = |symptom: &Symptom<'_>| matches!(symptom.observation, Observation::Shift(shift) if shift.signal.is_latency());
        let is_large_enough = match (self.added_latency(), caller.added_latency()) {
            (Some(added), Some(felt)) if is_slow(own) && is_slow(theirs) => added * 20.0 >= felt,
            _ => own.weight >= theirs.weight.min(6.5) * 0.6,
        };
        is_in_time && is_large_enough && (own.end.is_none() || theirs.end.is_some())
    }
}

/// A Service counts only where its own backends do not already show the fault, and the more if something calls it.
fn service_suspect<'a>(service: &'a ServiceFacts, survey: &Survey) -> Option<RankedSuspect<'a>> {
    if service.backends.iter().any(|backend| backend.is_unhealthy) {
        return None;
    }
    let is_called =
        survey.workloads.iter().any(|one| one.summary.ready > 0 && one.called_services.contains(&service.name));
    let weight = match service.fault? {
        // A port may be served without being declared.
        ServiceFault::PortNotDeclared if is_called => 5.5,
        _ if is_called && !service.is_controlled => 8.0,
        _ if service.near_misses.iter().any(|miss| miss.id.name == service.name) => 5.5,
        _ => 3.0,
    };
    let idle = service.backends.iter().exactly_one().ok().filter(|backend| backend.desired == Some(0));
    Some(RankedSuspect::of_object(
        idle.map_or(service.culprit(), |backend| backend.id.culprit()),
        Observation::Service(service),
        weight,
    ))
}

/// Marks each suspect that another would account for, and lists it with that other. The workloads come first.
fn find_victims<'a>(suspects: &mut [RankedSuspect<'a>], survey: &'a Survey) {
    let first_object = suspects.partition_point(|one| one.workload.is_some());
    for place in 0..suspects.len() {
        let Some(workload) = suspects[place].workload else { continue };
        let (below, can_be_victim) = (survey.below(workload), suspects[place].can_be_victim());
        let path = || below.iter().filter_map(|id| survey.get(id)).chain([workload]);
        let is_cause = |other: &RankedSuspect<'_>| match (
            other.workload,
            other.symptoms.first().map(|symptom| symptom.observation),
        ) {
            (None, Some(Observation::Node(node))) => {
                workload.summary.is_unhealthy && workload.nodes.contains(&node.name_any())
            }
            _ if !can_be_victim => false,
            (None, Some(Observation::Service(service))) => {
                other.is_acute() && path().any(|one| one.called_services.contains(&service.name))
            }
            // Of two that call each other, neither is deeper.
            (Some(called), _) => {
                below.contains(called.id())
                    && other.accounts_for(&suspects[place])
                    && !survey.below(called).contains(workload.id())
            }
            _ => false,
        };
        // Most workloads of a large namespace are not known to call any other.
        let first = if below.is_empty() { first_object } else { 0 };
        for cause in (first..suspects.len()).filter(|other| is_cause(&suspects[*other])).collect::<Vec<_>>() {
            suspects[cause].victims.push(workload.id());
            suspects[place].is_victim = true;
        }
    }
}

/// The node on which several workloads, none of them another's victim, became slow, if all of those are there.
fn slow_node<'a>(suspects: &[RankedSuspect<'a>], survey: &'a Survey) -> Option<RankedSuspect<'a>> {
    let slow: Vec<_> =
        suspects.iter().filter(|one| !one.is_victim && one.weight() >= 3.5 && one.added_latency().is_some()).collect();
    let nodes = slow.iter().filter_map(|one| one.workload).flat_map(|workload| &workload.nodes).counts();
    let (node, count) = nodes.into_iter().max_by_key(|(node, count)| (*count, *node))?;
    let has_other_nodes = survey.workloads.iter().flat_map(|one| &one.nodes).any(|other| other != node);
    if count < 2 || count * 3 < slow.len() * 2 || !has_other_nodes {
        return None;
    }
    let mut suspect = RankedSuspect::of_object(object("Node", None, node), Observation::SlowNode, 4.9);
    suspect.victims =
        slow.iter().filter_map(|one| one.workload).filter(|one| one.nodes.contains(node)).map(Surveyed::id).collect();
    suspect.score = slow.iter().map(|one| one.score).fold(0.0, f64::max) + 1.0;
    Some(suspect)
}

/// The last thing that happened to a workload shortly before `onset`. The start of a Job is one.
fn change_before(workload: &Surveyed, onset: Timestamp) -> Option<&Change> {
    let counts = |change: &&Change| {
        change.affects_program() || (change.kind == ChangeKind::Created && workload.id().kind == "Job")
    };
    let is_just_before =
        |change: &&Change| (-10..=TAKES_EFFECT_SECONDS).contains(&(onset.as_second() - change.at.as_second()));
    workload.changes.iter().filter(counts).filter(is_just_before).max_by_key(|change| change.at)
}

/// Adds the changes that came just before the trouble, in workloads on its path or sharing a dependency with it.
fn add_changes<'a>(suspects: &mut Vec<RankedSuspect<'a>>, survey: &'a Survey, onset: Timestamp) {
    let failing: Vec<_> = suspects.iter().filter(|one| one.weight() >= 4.0).filter_map(|one| one.workload).collect();
    let path: BTreeSet<_> = failing.iter().flat_map(|one| survey.below(one).into_iter().chain([one.id()])).collect();
    for workload in survey.workloads.iter().filter(|one| !one.changes.is_empty()) {
        let known = suspects.iter().position(|one| one.workload.is_some_and(|own| own.id() == workload.id()));
        let own_onset =
            known.filter(|place| suspects[*place].weight() >= 4.0).and_then(|place| suspects[place].onset());
        let Some(change) = change_before(workload, own_onset.unwrap_or(onset)) else { continue };
        if !path.contains(workload.id()) && !workload.calls.iter().any(|called| path.contains(called)) {
            continue;
        }
        let place = known.unwrap_or_else(|| {
            suspects.push(RankedSuspect::new(workload.id().culprit(), Some(workload), Vec::new()));
            suspects.len() - 1
        });
        let suspect = &mut suspects[place];
        let is_over = suspect.symptoms.first().is_some_and(|symptom| symptom.end.is_some());
        (suspect.change, suspect.score) =
            (Some(change), if is_over { suspect.score + 2.0 } else { suspect.score.max(5.0) + 4.0 });
    }
}

/// Sets aside a fault that is much older than the trouble, and a Job's that the trouble's path does not touch.
fn set_aside(suspects: &mut [RankedSuspect<'_>], survey: &Survey) {
    let is_job = |one: &RankedSuspect<'_>| {
        one.workload.is_some_and(|workload| matches!(&*workload.id().kind, "Job" | "CronJob"))
    };
    let serving: Vec<_> = suspects
        .iter()
        .filter(|one| one.is_acute() && !is_job(one))
        .map(|one| (one.onset(), one.symptoms[0].observation))
        .collect();
    let latest = serving.iter().filter_map(|(onset, _)| *onset).max();
    // A pod that cannot start may be waiting for what a Job should have made.
    let all_run = !serving.iter().any(|(_, observation)| matches!(observation, Observation::Broken(_)));
    for suspect in suspects.iter_mut().filter(|one| one.victims.is_empty() && one.change.is_none()) {
        let is_older = |than: Timestamp| {
            suspect.onset().is_some_and(|onset| onset.as_second() + MUCH_OLDER_SECONDS < than.as_second())
        };
        let is_off_path = is_job(suspect) && ((!serving.is_empty() && all_run) || is_older(survey.window.start));
        if is_off_path || latest.is_some_and(is_older) {
            (suspect.is_aside, suspect.score) = (true, suspect.score * 0.35);
        }
    }
}

/// Best first. A victim is listed only if it has a change of its own, or calls its cause directly and is one of few.
pub fn rank(survey: &Survey) -> Vec<RankedSuspect<'_>> {
    let of_workloads = survey
        .workloads
        .iter()
        .map(|one| RankedSuspect::new(one.id().culprit(), Some(one), symptoms_of(one, survey.window.end)));
    let mut suspects: Vec<_> = of_workloads.filter(|one| one.weight() >= MIN_WEIGHT).collect();
    suspects.extend(survey.services.iter().filter_map(|service| service_suspect(service, survey)));
    suspects.extend(
        survey
            .nodes
            .iter()
            .map(|node| RankedSuspect::of_object(object("Node", None, &node.name_any()), Observation::Node(node), 9.5)),
    );
    find_victims(&mut suspects, survey);
    let heaviest = suspects.iter().filter(|one| one.onset().is_some()).max_by(|a, b| a.weight().total_cmp(&b.weight()));
    let is_with_it = |one: &&RankedSuspect<'_>| heaviest.is_some_and(|top| one.weight() >= top.weight() * 0.6);
    let onsets: Vec<_> = suspects.iter().filter(is_with_it).filter_map(RankedSuspect::onset).sorted().collect();
    // The first of the latest run of onsets: an old fault beside the trouble is not its start.
    let onset = onsets.chunk_by(|a, b| b.as_second() - a.as_second() <= LAG_SECONDS).last().map(|run| run[0]);
    for suspect in &mut suspects {
        suspect.score += suspect.victims.len().min(4) as f64 * 0.5 + if suspect.onset() == onset { 0.5 } else { 0.0 };
    }
    suspects.extend(slow_node(&suspects, survey));
    suspects.iter_mut().filter(|one| one.is_victim).for_each(|one| one.score *= 0.7);
    if let Some(onset) = onset {
        add_changes(&mut suspects, survey, onset);
    }
    set_aside(&mut suspects, survey);

    // A server also logs its clients' mistakes, so its nearest clients stay in view.
    let mut near = BTreeSet::new();
    for root in suspects.iter().filter(|one| !one.is_victim && !one.victims.is_empty()) {
        let callers = survey.workloads.iter().filter(|one| root.is_called_by(one)).map(Surveyed::id);
        let direct: Vec<_> = callers.filter(|id| root.victims.contains(id)).collect();
        if direct.len() <= 2 {
            near.extend(direct);
        }
    }
    suspects.retain(|one| {
        !one.is_victim || one.change.is_some() || one.workload.is_some_and(|own| near.contains(own.id()))
    });
    suspects.sort_by(|a, b| b.score.total_cmp(&a.score).then_with(|| a.object.name.cmp(&b.object.name)));
    suspects
}

/// The suspects that may have to do with what was asked about. With no workload as its subject, all may.
pub fn bearing_on<'a>(picture: &Picture, survey: &'a Survey) -> Vec<RankedSuspect<'a>> {
    let mut suspects = rank(survey);
    suspects.retain(|one| !one.is_aside);
    if picture.is_pointed && !picture.starts.is_empty() {
        let below = picture.starts.iter().filter_map(|id| survey.get(id)).flat_map(|start| survey.below(start));
        let path: BTreeSet<_> = below.chain(&picture.starts).collect();
        let touches = |one: &Surveyed| path.contains(one.id()) || one.calls.iter().any(|called| path.contains(called));
        suspects.retain(|one| one.workload.is_some_and(touches) || one.victims.iter().any(|id| path.contains(id)));
    }
    suspects
}
