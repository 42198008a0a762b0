//! One watch, and its controller, for each watched namespace or for the whole cluster.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc, time::Duration};

use anyhow::bail;
use futures::{
    FutureExt, StreamExt,
    channel::mpsc,
    future::{self, BoxFuture},
};
use jiff::Timestamp;
use kube::Api;
use kube_runtime::{
    Controller,
    reflector::{self, ObjectRef},
    watcher::{self, Event},
};
use tokio::sync::SetOnce;

use super::{
    context::Operator,
    decisions,
    health::Sign,
    reconcile::{MAX_REST, reconcile},
    summary::InvestigationSummary,
    tasks::Waker,
};
use crate::{
    api::{Phase, Verdict},
    http::causes,
};

/// The client gives a silent watch up five seconds later. Load balancers drop idle connections after minutes.
const WATCH_SECONDS: u32 = 30;
/// A page is read whole, with its traces.
const PAGE: u32 = 100;
const NO_KIND: &str = "the cluster has no Investigation kind; run: inquest crds | kubectl apply -f -";
const PAUSE: Duration = Duration::from_secs(1);
const PAUSE_WHEN_FORBIDDEN: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Watch {
    operator: Arc<Operator>,
    namespace: Option<String>,
    cache: reflector::Store<InvestigationSummary>,
    waker: Waker,
    /// Its place among the health checks.
    pulse: usize,
    /// Why the first list can never succeed.
    hopeless: Arc<SetOnce<String>>,
}

type Watching = BoxFuture<'static, anyhow::Result<Infallible>>;

impl Watch {
    pub fn start_all(operator: &Arc<Operator>) -> Vec<(Self, Watching)> {
        let listed: BTreeSet<_> = operator.settings.watch.namespaces.iter().map(String::as_str).collect();
        if listed.is_empty() {
            return vec![Self::start(operator, None)];
        }
        listed.into_iter().map(|namespace| Self::start(operator, Some(namespace))).collect()
    }

    fn start(operator: &Arc<Operator>, namespace: Option<&str>) -> (Self, Watching) {
        let client = operator.client.clone();
        let api = match namespace {
            Some(namespace) => Api::<InvestigationSummary>::namespaced(client, namespace),
            None => Api::all(client),
        };
        let mut config = watcher::Config::default().timeout(WATCH_SECONDS).page_size(PAGE);
        config.label_selector = Some(operator.settings.watch.labels.clone()).filter(|labels| !labels.is_empty());
        let ((cache, writer), (woken, wakes)) = (reflector::store(), mpsc::unbounded());
        let watch = Self {
            operator: operator.clone(),
            namespace: namespace.map(Into::into),
            cache: cache.clone(),
            waker: Waker(woken),
            pulse: operator.health.add_watch(),
            hopeless: Arc::default(),
        };
        let approvals = watch.clone().follow_approvals();
        let shared = Arc::new(watch.clone());
        let changes = reflector::reflector(writer, watcher::watcher(api, config)).filter_map({
            let shared = shared.clone();
            move |event| shared.clone().notice(event)
        });
        let reconciling = Controller::for_stream(changes.map(Ok), cache).reconcile_on(wakes).run(
            |summary, watch| {
                future::ok(span_of(&summary).in_scope(|| reconcile(&summary, &watch.operator, &watch.waker)))
            },
            |_, never: &Infallible, _| match *never {},
            shared,
        );
        let (hopeless, sweeps) = (watch.hopeless.clone(), watch.clone().sweep());
        let watching = async move {
            tokio::select! {
                _ = reconciling.count() => bail!("the watch on Investigations ended"),
                hint = hopeless.wait() => bail!("{hint}"),
                () = approvals => bail!("the watch on Approvals ended"),
                never = sweeps => match never {},
            }
        };
        (watch, watching.boxed())
    }

    async fn follow_approvals(self) {
        let Operator { settings, decisions, client, .. } = &*self.operator;
        // Without a grant nothing can wait, and the operator has no right to Approvals.
        if !settings.access.values().any(|access| access.can_act()) {
            return future::pending().await;
        }
        let config = watcher::Config::default().timeout(WATCH_SECONDS);
        decisions::follow(decisions, client.clone(), self.namespace.clone(), config, &self.waker).await;
    }

    /// Thousands of objects may only be waiting for their TTL. Woken together, each would hold 3 kB, so each is left
    /// alone until a sweep finds its time near.
    async fn sweep(self) -> Infallible {
        loop {
            tokio::time::sleep(MAX_REST).await;
            self.wake_all();
        }
    }

    /// Leaves out those that need nothing before the next sweep. Oldest first, as they should join the queue.
    pub fn wake_all(&self) {
        let (mut all, now) = (self.cache.state(), Timestamp::now());
        all.retain(|summary| self.operator.next_action(summary).is_due_within(2 * MAX_REST, now));
        all.sort_by_key(|summary| summary.metadata.creation_timestamp.clone());
        for summary in &all {
            self.waker.wake(ObjectRef::from_obj(summary));
        }
    }

    /// Returns the object, if the event calls for a reconcile.
    async fn notice(
        self: Arc<Self>,
        event: watcher::Result<Event<InvestigationSummary>>,
    ) -> Option<InvestigationSummary> {
        let Operator { health, ledger, tasks, .. } = &*self.operator;
        let (sign, changed) = match event {
            Ok(Event::Init) => (Sign::ListAsked, None),
            Ok(Event::InitApply(summary)) => {
                ledger.observe(&summary);
                self.note_ending(&summary, true);
                (Sign::ListGrew, None)
            }
            Ok(Event::InitDone) => {
                tasks.abandon_where(|object, id| self.has_lost(object, id));
                self.wake_all();
                (Sign::Current, None)
            }
            Ok(Event::Apply(summary)) => {
                ledger.observe(&summary);
                self.note_ending(&summary, true);
                (Sign::Current, Some(summary))
            }
            Ok(Event::Delete(summary)) => {
                tasks.abandon(summary.id());
                self.note_ending(&summary, false);
                (Sign::Current, None)
            }
            Err(error) => {
                self.suffer(&error).await;
                return None;
            }
        };
        health.note(self.pulse, sign);
        changed
    }

    fn note_ending(&self, summary: &InvestigationSummary, exists: bool) {
        let (status, name) = (&summary.status, summary.metadata.name.as_deref().unwrap_or_default());
        let finished = if exists && status.phase == Phase::Completed { status.finished_at.as_ref() } else { None };
        self.operator.runner.precedents.observe(summary.place(), &status.target, name, finished.map(|time| time.0));
        let diagnosis = status.history.iter().chain(&status.conclusion).rfind(|gist| gist.verdict != Verdict::Answered);
        if !exists {
            self.operator.notifier.forget(summary.place(), name);
        } else if let (Some(gist), true) = (diagnosis, status.phase.is_finished()) {
            self.operator.notifier.observe(summary.place(), name, gist, &status.notifications);
        }
    }

    /// A deletion that happened between two watches shows only as an absence from the list.
    fn has_lost(&self, object: &ObjectRef<InvestigationSummary>, id: &str) -> bool {
        let is_mine = self.namespace.is_none() || self.namespace == object.namespace;
        is_mine && self.cache.get(object).is_none_or(|summary| summary.id() != id)
    }

    async fn suffer(&self, error: &watcher::Error) {
        use watcher::Error::{InitialListFailed, WatchError, WatchStartFailed};
        let (code, cause) = match error {
            InitialListFailed(kube::Error::Api(status))
            | WatchStartFailed(kube::Error::Api(status))
            | WatchError(status) => (status.code, status.message.clone()),
            other => (0, causes(other)),
        };
        let health = &self.operator.health;
        let is_first = !health.has_listed(self.pulse);
        match code {
            // The watch fell behind, and lists again.
            410 => return,
            404 if is_first => return drop(self.hopeless.set(NO_KIND.into())),
            400 if is_first => {
                return drop(self.hopeless.set(format!("check watch.labels and watch.namespaces: {cause}")));
            }
            403 => health.note(self.pulse, Sign::Forbidden),
            _ => health.note(self.pulse, Sign::Failed),
        }
        tracing::warn!(namespace = self.namespace, cause, "cannot watch Investigations");
        // A server that has just restarted forbids everything for a moment.
        let is_lasting = code == 403 && is_first;
        tokio::time::sleep(if is_lasting { PAUSE_WHEN_FORBIDDEN } else { PAUSE }).await;
    }
}

fn span_of(summary: &InvestigationSummary) -> tracing::Span {
    tracing::info_span!("investigation", namespace = summary.place(), investigation = summary.metadata.name)
}
