//! One short look at one Investigation. Whatever talks to the API server becomes a task.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube_runtime::controller::Action;

use super::{
    backoff::Write,
    context::Operator,
    deliver,
    next_action::NextAction,
    phase, run,
    store::Refusal,
    summary::InvestigationSummary,
    tasks::{Signals, Waker},
};
use crate::{api::Phase, stage::Stage};

/// Timers do not follow a clock that is set, so a long rest is taken in parts.
pub const MAX_REST: Duration = Duration::from_secs(3600);

pub fn reconcile(summary: &Arc<InvestigationSummary>, operator: &Arc<Operator>, waker: &Waker) -> Action {
    let tasks = &operator.tasks;
    if !operator.store.is_elected() || tasks.tell(summary) {
        return Action::await_change();
    }
    let action = operator.next_action(summary);
    match action {
        NextAction::Open | NextAction::Resume => {
            tasks.spawn(summary, waker, |signals| run::attend(operator.clone(), summary.clone(), action, signals));
        }
        NextAction::Notify => {
            tasks.spawn(summary, waker, |signals| deliver::attend(operator.clone(), summary.clone(), signals));
        }
        NextAction::Cancel | NextAction::Dismiss | NextAction::Acknowledge | NextAction::Delete => {
            tasks.spawn(summary, waker, |signals| chore(operator.clone(), summary.clone(), action, signals));
        }
        NextAction::Rest(None) => {}
        NextAction::Rest(Some(until)) => {
            let left = Duration::try_from(until.duration_since(Timestamp::now())).unwrap_or_default();
            return Action::requeue(left.min(MAX_REST));
        }
    }
    Action::await_change()
}

/// An action that takes a single write.
async fn chore(operator: Arc<Operator>, summary: Arc<InvestigationSummary>, action: NextAction, signals: Signals) {
    let write = if action == NextAction::Delete { Write::Delete } else { Write::Status };
    let attempt = || async {
        match operator.stopping.run_until_cancelled(operator.chores.worker(summary.place())).await {
            // Boxed, so that a task that waits its turn stays small.
            Some(_turn) => Box::pin(operator.do_chore(&summary, action)).await,
            None => Ok(()),
        }
    };
    operator.insist(&summary, write, &signals.edited, attempt).await;
}

impl Operator {
    async fn do_chore(&self, summary: &InvestigationSummary, action: NextAction) -> Result<(), Refusal> {
        match action {
            NextAction::Cancel => self.end_unrun(summary, action, Stage::cancelled()).await,
            NextAction::Dismiss => {
                let message = "Not run: it was created over an hour after its alert was received";
                self.end_unrun(summary, action, Stage::new(Phase::Cancelled, "StaleAlert", message)).await
            }
            NextAction::Acknowledge => {
                let acknowledged = self.amend(summary, action, |investigation, status| {
                    phase::acknowledge(status, investigation.metadata.generation);
                });
                acknowledged.await.map(drop)
            }
            NextAction::Delete => self.store.delete(summary).await,
            NextAction::Open | NextAction::Resume | NextAction::Notify | NextAction::Rest(_) => Ok(()),
        }
    }

    async fn end_unrun(&self, summary: &InvestigationSummary, action: NextAction, stage: Stage) -> Result<(), Refusal> {
        let ended = self.amend(summary, action, |investigation, status| self.enter(investigation, status, &stage));
        if let Some(investigation) = ended.await? {
            self.report(&investigation).await;
        }
        Ok(())
    }
}
