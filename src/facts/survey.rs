//! A whole namespace at a glance.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde::{Deserialize, Serialize};

use super::{
    changes::Change,
    events::EventSummary,
    history::Coverage,
    logs::LogFacts,
    owners::created_at,
    pods::{is_troubled, node_of, statuses, terminations},
    service::{Link, Links, ServiceFacts},
    shifts::{Shift, Signal},
    workload::{Workload, WorkloadId, WorkloadSummary},
};
use crate::text::clock::Range;

/// One workload, and how it behaves.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Surveyed {
    pub summary: WorkloadSummary,
    /// Since when a pod of it has not been ready.
    pub broken_since: Option<Timestamp>,
    /// The last time that one of its containers ended badly, and how.
    pub last_crash: Option<(Timestamp, String)>,
    /// The nodes that run its pods, or its troubled pods if it has any.
    pub nodes: BTreeSet<String>,
    /// It is up, so that silence in its log means something.
    pub is_running: bool,
    pub logs: Option<Arc<LogFacts>>,
    /// How many requests its log holds, without those of probes and scrapes.
    pub requests: i64,
    /// From metrics. Those from its log are in `logs`.
    pub shifts: Vec<Shift>,
    /// The workloads and the Services that it calls.
    pub calls: BTreeSet<WorkloadId>,
    pub called_services: BTreeSet<String>,
    /// Hosts that it fails to resolve and that no Service has, each with a namespace that has one of that name.
    pub missing_hosts: Vec<(String, Option<String>)>,
    pub changes: Vec<Change>,
}

/// A ResourceQuota that has no room left.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct FullQuota {
    pub name: String,
    pub resource: String,
    pub used: String,
    pub hard: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Survey {
    pub namespace: String,
    pub window: Range,
    pub workloads: Vec<Surveyed>,
    /// Only those with a fault.
    pub services: Vec<ServiceFacts>,
    /// The names of those that are not bound.
    pub claims: Vec<String>,
    pub quotas: Vec<FullQuota>,
    /// The unhealthy ones among those that run its pods.
    pub nodes: Vec<Node>,
    /// Warnings that have not resolved.
    pub events: Vec<EventSummary>,
    /// What the journal recorded of objects other than the workloads and their ConfigMaps.
    pub changes: Vec<Change>,
    pub coverage: Coverage,
    /// The metrics that were compared with their earlier values.
    pub metrics: Vec<String>,
    /// Most series were too short to tell what is normal.
    pub lacks_history: bool,
    pub gaps: Vec<String>,
    /// Those of the gaps that are a failure of the API server or of Prometheus, and no limit of Inquest's.
    pub unread: Vec<String>,
}

impl Surveyed {
    pub fn of(workload: &Workload) -> Self {
        let troubled: Vec<_> = workload.current_pods().filter(|pod| is_troubled(pod)).collect();
        let placed = if troubled.is_empty() { workload.current_pods().collect() } else { troubled.clone() };
        let endings = workload.pods().flat_map(statuses).flat_map(terminations).filter(|ended| ended.exit_code != 0);
        let crashes = endings.filter_map(|ended| {
            Some((
                ended.finished_at.as_ref()?.0,
                format!("{}, exit code {}", ended.reason.as_deref()?, ended.exit_code),
            ))
        });
        Self {
            summary: workload.summary(),
            broken_since: troubled.into_iter().map(unready_since).min(),
            last_crash: crashes.max(),
            nodes: placed.into_iter().filter_map(node_of).map(String::from).collect(),
            is_running: workload.is_running(),
            logs: None,
            requests: 0,
            shifts: Vec::new(),
            calls: BTreeSet::new(),
            called_services: BTreeSet::new(),
            missing_hosts: Vec::new(),
            changes: Vec::new(),
        }
    }

    pub fn id(&self) -> &WorkloadId {
        &self.summary.id
    }

    pub fn note_links(&mut self, links: &Links) {
        for Link { service, .. } in &links.known {
            self.calls.extend(service.backend_ids().cloned());
            if service.namespace == self.summary.id.namespace {
                self.called_services.insert(service.name.clone());
            }
        }
    }

    /// A log has the exact moment and the route, so a metric's shift of the same kind gives way to it.
    pub fn all_shifts(&self) -> impl Iterator<Item = &Shift> {
        let logged = self.logs.as_ref().map_or(&[][..], |logs| &logs.shifts);
        let is_new =
            |shift: &&Shift| shift.signal == Signal::Gauge || logged.iter().all(|other| other.signal != shift.signal);
        logged.iter().chain(self.shifts.iter().filter(is_new))
    }
}

impl Survey {
    pub fn get(&self, id: &WorkloadId) -> Option<&Surveyed> {
        self.workloads.iter().find(|one| one.id() == id)
    }

    /// The workloads that `top` calls, directly or through others.
    pub fn below<'a>(&'a self, top: &'a Surveyed) -> BTreeSet<&'a WorkloadId> {
        let (mut found, mut next) = (BTreeSet::new(), vec![top]);
        while let Some(caller) = next.pop() {
            next.extend(
                caller
                    .calls
                    .iter()
                    .filter(|called| *called != top.id() && found.insert(*called))
                    .filter_map(|called| self.get(called)),
            );
        }
        found
    }
}

fn unready_since(pod: &Pod) -> Timestamp {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let ready =
        conditions.find(|condition| condition.type_ == "Ready").and_then(|ready| ready.last_transition_time.as_ref());
    ready.map_or(created_at(&pod.metadata), |time| time.0)
}
