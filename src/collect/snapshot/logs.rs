//! The logs of a snapshot: those that the kubelet has, and those that each store has.

use std::sync::Arc;

use futures::future::join_all;
use itertools::Itertools;
use jiff::Timestamp;

use crate::{
    collect::{
        context::{Context, Gaps},
        inventory::Inventory,
        log_digest::redact_blocks,
        logs::{covering_last_crash, runs_of},
    },
    facts::{Logs, Stream, Workload, pod_pattern},
    sources::{
        ContainerLog, Fetched, LogQuery, LogSelector, LogStore, Namespace, SourceError,
        snapshot::{ContainerLines, StoredLines},
    },
};

/// Of all logs together. The unhealthy workloads' are read first.
const MAX_LOG_BYTES: usize = 96 << 20;
/// For each workload, from the kubelet.
const MAX_PODS: usize = 12;

type Lines = Vec<(Timestamp, String)>;

pub struct LogRecorder<'a> {
    context: &'a Context,
    pub containers: Vec<ContainerLines>,
    pub stored: Vec<StoredLines>,
    pub gaps: Gaps,
    bytes: usize,
}

impl<'a> LogRecorder<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, containers: Vec::new(), stored: Vec::new(), gaps: Gaps::default(), bytes: 0 }
    }

    pub async fn record(&mut self, inventories: &[Arc<Inventory>]) {
        for inventory in inventories {
            let workloads: Vec<_> =
                inventory.workloads.iter().sorted_by_key(|workload| !workload.is_unhealthy()).collect();
            for store in &self.context.stores.logs {
                self.record_store(&**store, &workloads, inventory).await;
            }
            for workload in workloads {
                self.record_kubelet(workload, &inventory.namespace).await;
            }
        }
    }

    /// The redacted lines of each stream.
    fn keep(&mut self, mut logs: Logs, fetched: &Fetched, subject: &str) -> Vec<(Stream, Lines)> {
        fetched.gaps.iter().for_each(|gap| self.gaps.add(gap));
        if let Some(since) = fetched.whole_since {
            self.gaps.add(format!("the snapshot holds the logs of {subject} whole only from {since:.0}"));
        }
        redact_blocks(&mut logs, &self.context.redactor);
        let mut streams: Vec<_> = logs.streams.into_iter().map(|stream| (stream, Lines::new())).collect();
        for line in logs.lines {
            self.bytes += line.text.len();
            streams[line.stream].1.push((line.time, self.context.redactor.text(&line.text)));
        }
        streams
    }

    async fn record_kubelet(&mut self, workload: &Workload, namespace: &Namespace) {
        if self.bytes > MAX_LOG_BYTES {
            return;
        }
        let (cluster, range) = (&self.context.cluster, covering_last_crash(workload, self.context.window()));
        let runs: Vec<_> = workload.pods().take(MAX_PODS).flat_map(|pod| runs_of(pod, None, false)).collect();
        let reads = runs.iter().map(|run| cluster.container_logs(namespace, std::slice::from_ref(run), range, None));
        for (run, (logs, fetched, mut errors)) in runs.iter().zip(join_all(reads).await) {
            let lines = self.keep(logs, &fetched, &run.pod).into_iter().flat_map(|(_, lines)| lines).collect();
            let error =
                errors.pop().map(|error| SourceError { message: self.context.brief(&error.message, 500), ..error });
            let ContainerLog { pod, container, previous } = run.clone();
            self.containers.push(ContainerLines {
                namespace: namespace.to_string(),
                pod,
                container,
                previous,
                lines,
                error,
            });
        }
    }

    /// Each workload has a query of its own, so that a loud one cannot push out the rest. A last one takes the pods
    /// of workloads that no longer exist.
    async fn record_store(&mut self, store: &(dyn LogStore + 'static), workloads: &[&Workload], inventory: &Inventory) {
        let (namespace, window) = (&inventory.namespace, self.context.window());
        let mut stored =
            StoredLines { store: store.name().into(), namespace: namespace.to_string(), ..StoredLines::default() };
        for workload in workloads.iter().copied().map(Some).chain([None]) {
            if self.bytes > MAX_LOG_BYTES {
                stored.error = Some(format!("the logs hit the limit of {} MiB", MAX_LOG_BYTES >> 20));
                break;
            }
            let pattern = workload.map_or_else(|| ".+".into(), pod_pattern);
            let range = workload.map_or(window, |workload| covering_last_crash(workload, window));
            let subject = LogSelector::Pods { namespace: namespace.clone(), pattern, container: None };
            let (mut logs, fetched) = match store.read_whole(&LogQuery { subject, range, contains: None }).await {
                Ok(whole) => whole,
                Err(error) => {
                    stored.error = Some(self.context.brief(&error.message, 500));
                    break;
                }
            };
            logs.retain_streams(|stream| match workload {
                Some(workload) => inventory.is_pod_of(workload, &stream.pod),
                None => stored.streams.iter().all(|(known, _)| known != stream),
            });
            let subject = workload.map_or_else(|| "deleted workloads".into(), |workload| workload.id.to_string());
            stored.streams.extend(self.keep(logs, &fetched, &subject));
        }
        self.stored.push(stored);
    }

    /// Hides the values that have become known as secrets since a line was read.
    pub fn redact(&mut self) {
        let of_stores = self.stored.iter_mut().flat_map(|stored| &mut stored.streams).map(|(_, lines)| lines);
        for (_, text) in self.containers.iter_mut().map(|log| &mut log.lines).chain(of_stores).flatten() {
            if self.context.redactor.finds_learnt_secret(text) {
                *text = self.context.redactor.text(text);
            }
        }
    }
}
