//! The operator's life: start, lead, and hand over.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Context;
use futures::future::try_join_all;
use kube::Config;
use tokio::{net::TcpListener, sync::watch, time::timeout};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    budget::Ledger,
    context::{Operator, unique},
    decisions::Decisions,
    health::{self, Health},
    lease::{Election, LeaderState},
    memory::{MemoryBudget, default_budget_bytes},
    metrics::Metrics,
    queue::Queue,
    store::Store,
    tasks::Tasks,
    vital::{VitalThread, answered_here},
    watch::Watch,
};
use crate::{
    collect::BASELINE,
    config::Settings,
    engine::Runner,
    operator::{alerts, chat::Chat, notify::Notifier, triggers},
    redact::Redactor,
    sources::{Journal, SharedReads, client_for, keep_journal},
};

/// For each step of a shutdown.
const GRACE: Duration = Duration::from_secs(3);
const DELIVERIES_AT_ONCE: usize = 16;
const EXPLANATIONS_AT_ONCE: usize = 4;
const CHORES_AT_ONCE: usize = 16;

/// Serves until `stop` resolves, then hands its runs and its Lease over.
pub async fn serve(
    cluster: Config,
    settings: Arc<Settings>,
    redactor: Arc<Redactor>,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let listen = settings.listen;
    let (vital, client) = (VitalThread::start()?, client_for(cluster.clone())?);
    let lease_client = vital.spawn(async { client_for(cluster) }).await??;
    let listener =
        vital.spawn(TcpListener::bind(listen)).await?.with_context(|| format!("cannot listen on {listen}"))?;
    let identity = std::env::var("POD_NAME").ok().filter(|name| !name.is_empty());
    let identity = identity.unwrap_or_else(|| format!("inquest-{}", unique()));
    tracing::info!(address = %listener.local_addr()?, identity, version = env!("CARGO_PKG_VERSION"), "listening");

    let budget_bytes = settings.budget.memory.unwrap_or_else(default_budget_bytes);
    let journal = Journal::new(&settings);
    let shared = SharedReads::new(budget_bytes, journal.clone());
    // A standby keeps its own, so that a failover loses nothing.
    let _journal_task = journal.clone().map(|journal| {
        AbortOnDropHandle::new(tokio::spawn(keep_journal(journal, client.clone(), &shared.lists, &settings, &redactor)))
    });
    let election = Arc::new(Election::new(lease_client, &settings, &identity));
    let (metrics, stopping) = (Arc::new(Metrics::new(journal)), CancellationToken::new());
    let health = Arc::new(Health::new(election.leader_state(), stopping.clone()));
    let notifier = Notifier::new(&settings)?;
    let operator = Arc::new(Operator {
        memory: MemoryBudget::new(budget_bytes, shared.lists.clone()),
        runner: Runner::new(client.clone(), settings.clone(), redactor.clone(), metrics.observer())?.sharing(shared),
        channel_lines: notifier.widths().map(|(name, width)| (name.into(), Queue::new(width))).collect(),
        notifier,
        deliveries: Queue::new(DELIVERIES_AT_ONCE),
        explanations: Queue::new(EXPLANATIONS_AT_ONCE),
        chores: Queue::new(CHORES_AT_ONCE),
        store: Store::new(client.clone(), election.leader_state()),
        queue: Queue::new(settings.concurrency),
        ledger: Ledger::new(settings.budget),
        decisions: Decisions::default(),
        tasks: Tasks::default(),
        client: client.clone(),
        identity,
        settings: settings.clone(),
        redactor: redactor.clone(),
        metrics: metrics.clone(),
        health: health.clone(),
        stopping: stopping.clone(),
    });

    let chat = Chat::new(client.clone(), settings.clone(), redactor.clone())?;
    let alerts = answered_here(alerts::router(client, settings, redactor, metrics.alerts()));
    let routes = health::router(health, metrics).merge(alerts);
    let server = axum::serve(listener, routes).with_graceful_shutdown(stopping.clone().cancelled_owned());
    let server = vital.spawn(server.into_future());

    let (watches, watching): (Vec<_>, Vec<_>) = Watch::start_all(&operator).into_iter().unzip();
    let lead = vital.spawn(lead(operator.clone(), election.clone(), watches));
    let outcome = tokio::select! {
        () = stop => Ok(()),
        Err(error) = lead => Err(error).context("the leader election ended"),
        never = follow_triggers(operator.clone(), election.leader_state()) => match never {},
        never = attend_chat(chat, election.leader_state()) => match never {},
        ended = try_join_all(watching) => ended.map(drop),
    };

    tracing::info!("stopping");
    stopping.cancel();
    if timeout(GRACE, operator.tasks.finished()).await.is_err() {
        tracing::warn!("some runs could not store their last steps");
    }
    // On the thread of the campaign, which has been aborted, so that no renewal can follow it.
    let resign = vital.spawn(async move { election.resign().await });
    let _ = tokio::join!(timeout(GRACE, resign), timeout(GRACE, server));
    outcome
}

/// Only the leader does. One that has lost the Lease unawares finds its writes refused as conflicts.
async fn follow_triggers(operator: Arc<Operator>, mut leader_state: watch::Receiver<LeaderState>) -> Infallible {
    let (client, settings, redactor) = (operator.client.clone(), operator.settings.clone(), operator.redactor.clone());
    let new_context = Box::new(move |namespace: &str| operator.runner.context_in(namespace, BASELINE));
    let shared = Arc::new(triggers::Shared::new(client, settings, redactor, new_context));
    while leader_state.wait_for(LeaderState::leads_now).await.is_ok() {
        tokio::select! {
            () = triggers::follow_all(shared.clone()) => {}
            _ = leader_state.wait_for(|state| *state == LeaderState::Standby) => {}
        }
    }
    std::future::pending().await
}

/// Every replica takes questions, and only the leader answers.
async fn attend_chat(chat: Option<Chat>, mut leader_state: watch::Receiver<LeaderState>) -> Infallible {
    let Some(chat) = chat else { return std::future::pending().await };
    let answering = async {
        while leader_state.wait_for(LeaderState::leads_now).await.is_ok() {
            tokio::select! {
                () = chat.answer() => break,
                _ = leader_state.wait_for(|state| *state == LeaderState::Standby) => {}
            }
        }
    };
    tokio::join!(chat.listen(), answering).0
}

async fn lead(operator: Arc<Operator>, election: Arc<Election>, watches: Vec<Watch>) -> Infallible {
    // The budget is known only once everything stored has been seen.
    operator.health.listed().await;
    let changed = |leads| {
        if leads {
            watches.iter().for_each(Watch::wake_all);
        } else {
            operator.tasks.abandon_where(|_, _| true);
        }
    };
    election.campaign(changed).await
}
