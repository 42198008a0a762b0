//! Runs a turn.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::{Client, ResourceExt};
use tokio::sync::Semaphore;
use tracing::Instrument;

use super::{
    Ending, Stop,
    advice::add_advice,
    conclusion::{conclude_by_rules, store_conclusion, suspects_by_rules},
    incident::draft_incident,
    precedents::Precedents,
    scan::{InitialScan, ScanRequest},
    task::task,
    turn::{self, TurnSettings},
};
use crate::{
    agent::{self, Agent, Finish},
    api::{Investigation, InvestigationStatus, Pending, PendingType, Verdict},
    collect::Context,
    config::Settings,
    facts::Picture,
    gate::{self, Gate, add_toolsets},
    model::Model,
    redact::Redactor,
    sources::{Cluster, Kinds, Scope, SharedReads, Stores},
    text::{
        clock::{earlier, until},
        cut,
    },
    tools::{CompareRevisions, Tool},
    trace::{Observer, Recorder},
};

/// The rules still get this long to answer after a model has used up the turn.
const RULES_GRACE: Duration = Duration::from_secs(10);

/// Surveys are bound by the processor, so more at once would only hold more memory.
const MAX_LARGE_SURVEYS: usize = 2;

/// Where the facts come from: a cluster and its stores, or a snapshot.
#[derive(Clone)]
pub struct Sources {
    pub client: Client,
    pub kinds: Arc<Kinds>,
    pub stores: Arc<Stores>,
}

/// What all runs share.
pub struct Runner {
    pub precedents: Precedents,
    sources: Sources,
    /// Unset where there is only one run.
    shared: Option<SharedReads>,
    settings: Arc<Settings>,
    redactor: Arc<Redactor>,
    observer: Observer,
    models: BTreeMap<String, Arc<Model>>,
    pub(super) large_surveys: Semaphore,
}

impl Runner {
    pub fn new(
        client: Client,
        settings: Arc<Settings>,
        redactor: Arc<Redactor>,
        observer: Observer,
    ) -> anyhow::Result<Self> {
        let sources = Sources { client, kinds: Arc::default(), stores: Arc::new(Stores::new(&settings)?) };
        Self::with_sources(sources, settings, redactor, observer)
    }

    pub fn with_sources(
        sources: Sources,
        settings: Arc<Settings>,
        redactor: Arc<Redactor>,
        observer: Observer,
    ) -> anyhow::Result<Self> {
        let model = |(name, profile): (&String, _)| {
            anyhow::Ok((name.clone(), Arc::new(Model::new(name, profile, settings.ca_file.as_deref())?)))
        };
        let models = settings.models.iter().map(model).collect::<Result<_, _>>()?;
        Ok(Self {
            precedents: Precedents::default(),
            sources,
            shared: None,
            settings,
            redactor,
            observer,
            models,
            large_surveys: Semaphore::new(MAX_LARGE_SURVEYS),
        })
    }

    /// Has its runs share their reads.
    pub fn sharing(self, shared: SharedReads) -> Self {
        Self { shared: Some(shared), ..self }
    }

    pub(super) fn cluster(&self, scope: Scope) -> Cluster {
        Cluster::new(self.sources.client.clone(), self.sources.kinds.clone(), scope).sharing(self.shared.clone())
    }

    /// The profile that a turn would use, or `rules`.
    pub fn profile(&self, namespace: &str, asked: Option<&str>) -> Result<String, Stop> {
        turn::profile(&self.settings, namespace, asked).map_err(|stop| self.redacted(stop))
    }

    /// Opens a new turn, unless one is under way.
    pub fn open(&self, investigation: &Investigation, status: &mut InvestigationStatus) -> Result<(), Stop> {
        if status.turn.is_some() && !status.phase.is_finished() {
            return Ok(());
        }
        turn::open_turn(investigation, status, self.sources.stores.now(), &self.settings, &self.redactor)
            .map_err(|stop| self.redacted(stop))
    }

    fn redacted(&self, stop: Stop) -> Stop {
        Stop { message: cut::one_line(&self.redactor.text(&stop.message), 600), ..stop }
    }

    /// Runs or resumes the open turn. Dropping the future stops it.
    pub async fn run(&self, investigation: &Investigation, recorder: &Recorder) -> Ending {
        let span = tracing::info_span!(
            target: "inquest::genai",
            "invoke_agent",
            otel.name = "invoke_agent inquest",
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = "inquest",
            gen_ai.conversation.id = investigation.uid(),
        );
        let ending = match recorder.read(|status| TurnSettings::of(investigation, status, &self.settings)) {
            Ok(plan) => Box::pin(self.run_turn(investigation, &plan, recorder)).instrument(span).await,
            Err(stop) => Ending::Failed(stop),
        };
        match ending {
            Ending::Failed(stop) => Ending::Failed(self.redacted(stop)),
            ending => ending,
        }
    }

    /// The profile and its fallbacks, as far as the namespace may use them. The settings refuse a circle.
    pub(super) fn models_from(&self, profile: &str, scope: &Scope) -> Vec<Arc<Model>> {
        let chain = std::iter::successors(self.models.get(profile), |model| self.models.get(model.fallback()?));
        chain.filter(|model| scope.access().allows_model(model.name())).cloned().collect()
    }

    /// The sources of a namespace for a read outside any run, with a window that reaches back `length`.
    pub fn context_in(&self, namespace: &str, length: Duration) -> Context {
        let cluster = self.cluster(Scope::new(namespace, self.settings.access_for(namespace)));
        let (stores, window) = (self.sources.stores.clone(), (earlier(self.sources.stores.now(), length), None));
        Context::new(cluster, stores, self.settings.clone(), self.redactor.with_fresh_salt(), window)
    }

    /// What one run may use, and the texts that say which Runbooks could not be read.
    pub(super) async fn context(&self, scope: Scope, window: (Timestamp, Option<Timestamp>)) -> (Context, Vec<String>) {
        let (stores, redactor) = (self.sources.stores.clone(), self.redactor.with_fresh_salt());
        let mut context = Context::new(self.cluster(scope), stores, self.settings.clone(), redactor, window);
        let (runbooks, failures) = context.cluster.runbooks(&self.settings.namespace).await;
        context.runbooks = runbooks;
        (context, failures.into_iter().map(|error| error.message).collect())
    }

    async fn run_turn(&self, investigation: &Investigation, plan: &TurnSettings, recorder: &Recorder) -> Ending {
        let namespace = investigation.namespace().unwrap_or_default();
        let scope = Scope::new(&namespace, self.settings.access_of(investigation));
        let models = self.models_from(&plan.profile, &scope);
        let (mut context, mut gaps) = self.context(scope, plan.window).await;
        if let Some(model) = models.first() {
            context.fit_to(model.context_tokens());
        }
        context.uid = investigation.uid().unwrap_or_default();
        let check = investigation.spec.check.as_ref();
        context.rollout = investigation.spec.target.clone().zip(check.and_then(|check| check.rollout.clone()));
        let mut gate = Gate::new(context, recorder.clone(), self.observer.clone());
        if gate.context.rollout.is_some() {
            gate.add(Tool::of::<CompareRevisions>());
        }
        let pending = recorder.read(|status| status.pending.clone());
        // Toolsets can be slow to answer, so only a wait for one of their own calls needs them first.
        let waits_for_toolset =
            pending.as_ref().is_some_and(|wait| wait.r#type == PendingType::Approval && !gate.offers(&wait.tool));
        if !models.is_empty() && waits_for_toolset {
            add_toolsets(&mut gate).await;
        }
        if let Some(pending) = &pending
            && !settle(pending, investigation, &gate).await
        {
            return Ending::Waiting;
        }
        if !models.is_empty() && !waits_for_toolset {
            add_toolsets(&mut gate).await;
        }
        gaps.extend_from_slice(&gate.toolset_gaps);

        let request = ScanRequest {
            target: investigation.spec.target.as_ref(),
            words: &plan.words,
            is_from_alert: investigation.spec.alert.is_some(),
            is_check: check.is_some(),
            large_surveys: &self.large_surveys,
        };
        let deadline = recorder.read(|status| status.turn.as_ref().map(|turn| turn.deadline.0)).unwrap_or_default();
        let mut picture = Picture::default();
        let work = async {
            if models.is_empty() {
                InitialScan::take(&request, &gate, &mut picture).await;
                return Finish::Concluded(conclude_by_rules(&picture, plan.is_chinese, &gate).into());
            }
            self.with_model(investigation, plan, &models, (&request, &mut picture), &gate).await
        };
        let timed_out = |_| Finish::Failed {
            reason: "TimedOut",
            message: format!("the time limit of {} ran out", plan.limits.timeout),
            gaps: Vec::new(),
        };
        let (mut conclusion, ending) = match tokio::time::timeout(until(deadline), work).await.unwrap_or_else(timed_out)
        {
            Finish::Waiting => return Ending::Waiting,
            Finish::Concluded(conclusion) => (*conclusion, Ending::Completed),
            Finish::Failed { reason, message, gaps: earlier } => {
                gaps.push(message.clone());
                gaps.extend(earlier.into_iter().filter(|gap| !message.contains(gap)));
                if !models.is_empty() && !picture.is_whole {
                    // What is read within that time stays in the picture.
                    let patience = until(deadline).max(RULES_GRACE);
                    let _ = tokio::time::timeout(patience, InitialScan::take(&request, &gate, &mut picture)).await;
                }
                (conclude_by_rules(&picture, plan.is_chinese, &gate), Ending::Failed(Stop { reason, message }))
            }
        };
        if conclusion.verdict == Verdict::Inconclusive && conclusion.suspects.is_empty() && !models.is_empty() {
            // A model that is unsure still leaves the reader what the first look found.
            conclusion.suspects = suspects_by_rules(&picture, plan.is_chinese, &gate);
        }
        add_advice(&mut conclusion, &picture, plan.is_chinese, &gate.context).await;
        conclusion.gaps.splice(..0, gaps);
        store_conclusion(conclusion, picture, &gate);
        ending
    }

    async fn with_model(
        &self,
        investigation: &Investigation,
        plan: &TurnSettings,
        models: &[Arc<Model>],
        (request, picture): (&ScanRequest<'_>, &mut Picture),
        gate: &Gate,
    ) -> Finish {
        if !gate.recorder.read(|status| status.turn.as_ref().is_some_and(|turn| turn.looked)) {
            InitialScan::take(request, gate, picture).await;
            draft_incident(picture, gate);
        }
        let target = gate.recorder.read(|status| status.target.clone());
        let earlier = self.precedents.text(investigation, &target, &self.sources.client, &gate.context);
        let (mut task, earlier) = futures::join!(task(investigation, plan, gate), earlier);
        task.background.extend(earlier);
        task.broken = request.broken_start(picture);
        if let Some(compared) = picture.comparison().and_then(|seen| seen.facts.all().find(|one| one.is_broken)) {
            task.broken = Some(compared.summary.id.to_string());
        }
        // A run that waits for a model should not hold a namespace's pods in memory.
        gate.context.forget();
        Agent { gate, task: &task, models, limits: plan.limits }.run().await
    }
}

/// Writes the end of a wait into its step. False while the wait goes on.
async fn settle(pending: &Pending, investigation: &Investigation, gate: &Gate) -> bool {
    match pending.r#type {
        PendingType::Question => agent::settle_question(pending, &investigation.spec.follow_ups, gate),
        PendingType::Approval => gate::settle_approval(gate, &investigation.name_any(), pending).await,
    }
}
